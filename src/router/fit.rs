//! Whether a route can take a request at all.

use std::cell::OnceCell;

use super::warmth::LastReply;
use crate::{
    config::Target,
    wire::{
        adapt,
        request::{Part, Request},
        translate,
    },
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Misfit {
    /// By an estimate, which never refuses a request.
    TooLarge,
    /// What the request needs and the model lacks.
    Lacks(&'static str),
}

/// What a request needs, each worked out only if some route has a limit on it.
pub struct Needs<'a> {
    request: &'a Request,
    grown_to: Option<u64>,
    tokens: OnceCell<u64>,
    images: OnceCell<bool>,
}

impl<'a> Needs<'a> {
    pub fn new(request: &'a Request, last: Option<&LastReply>) -> Self {
        let grown_to = last.and_then(|last| last.tokens_at(request.size() as u64));
        Self { request, grown_to, tokens: OnceCell::new(), images: OnceCell::new() }
    }

    pub fn check(&self, target: &Target) -> Result<(), Misfit> {
        if target.tools == Some(false) && self.request.has_tools() {
            return Err(Misfit::Lacks("tools"));
        }
        if target.vision == Some(false) && self.has_images() {
            return Err(Misfit::Lacks("images"));
        }
        if let Some(feature) = adapt::unfit(&target.profile, self.request) {
            return Err(Misfit::Lacks(feature));
        }
        match target.context_window {
            Some(window) if self.exceeds(window) => Err(Misfit::TooLarge),
            _ => Ok(()),
        }
    }

    fn exceeds(&self, window: u64) -> bool {
        match self.grown_to {
            Some(tokens) if tokens <= window => false,
            // Growth in bytes says little when it may be an image.
            Some(_) if !self.has_images() => true,
            // Even dense text takes two bytes a token.
            None if self.request.size() as u64 / 2 <= window => false,
            _ => *self.tokens.get_or_init(|| translate::estimate_tokens(self.request)) > window,
        }
    }

    fn has_images(&self) -> bool {
        let is_image = |part| matches!(part, Part::Image(_));
        *self.images.get_or_init(|| {
            self.request.messages().flat_map(|message| message.parts()).any(|part| match part {
                Part::ToolResult { content, .. } => Part::all_in(content).any(is_image),
                part => is_image(part),
            })
        })
    }
}
