//! The small model call that reads a turn and names a tier.
