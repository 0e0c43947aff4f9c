//! Plans, job identity, the study folder and executors.
