"""Tables: files, frames and the bundled data sets."""
