//! What a step is and where it goes. No I/O, no clock, and blind to the API in use.

pub mod conversation;
pub mod decision;
pub mod effort;
pub mod inserts;
pub mod step;
