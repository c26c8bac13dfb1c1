//! What the user sets, how it is loaded and edited, and what it resolves to.
