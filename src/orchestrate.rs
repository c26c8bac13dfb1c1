//! Smart leads, fast workers build, and caps hold. No I/O, no clock.
