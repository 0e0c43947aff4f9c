//! The CUDA sources of scalelab.
