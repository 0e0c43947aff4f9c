//! The CUDA back end of scalelab: driver, compilation, launches and graphs.
