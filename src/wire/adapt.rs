//! The last edit of a request: what makes it acceptable to one model at one provider.

mod family;
mod pattern;
mod profile;
mod quirks;

pub use family::{EffortField, Family, FamilyError, FamilyModel, ModelFamily, Slots};
pub use profile::{Profile, Profiles};
pub use quirks::{
    CapField, ChatTools, Quirks, ReasoningContent, Sampling, StructuredOutput, ToolIds,
};
