//! The flags that choose curves from datasets.
