//! Which route to try next, and for how long to avoid one that failed. No I/O, no clock.
