"""T-shirt sizes for HyperShift control planes. No module here is a public interface."""
