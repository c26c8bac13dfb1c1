//! Models named `flaky` go wrong in every way; the others never do. Every answer says whose it is.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use shift_router::{
    domain::{Tier, Usage},
    simulator::{Answer, Piece, Received, Reply, Script, Simulator},
};

use crate::harness::faults::{overloaded_event, prompt_of, send, unavailable};

pub const WORDS: usize = 4;

/// What the providers did for one kind of client.
#[derive(Default)]
pub struct Served {
    calls: AtomicU64,
    input_tokens: AtomicU64,
    bare_resets: AtomicU64,
}

impl Served {
    /// On a connection that has idled, these pass for a close that crossed the request, and leave
    /// no row.
    pub fn bare_resets(&self) -> u64 {
        self.bare_resets.load(Relaxed)
    }

    pub fn totals(&self) -> (u64, u64) {
        (self.calls.load(Relaxed), self.input_tokens.load(Relaxed))
    }
}

/// An answer is one word, repeated, that no other answer has.
#[derive(PartialEq)]
pub struct Word {
    pub request: usize,
    call: u64,
    /// Zero for an answer that is to break off.
    pub input_tokens: u64,
}

impl Word {
    pub fn is_whole(&self) -> bool {
        self.input_tokens > 0
    }

    fn answer(&self) -> Answer {
        let word = format!("<{}-{}-{}> ", self.request, self.call, self.input_tokens);
        Answer::text(word.repeat(WORDS)).with_usage(prompt_of(self.input_tokens))
    }
}

pub fn words_in(text: &str) -> Vec<Word> {
    let read = |rest: &str| {
        let mut numbers = rest.split_once('>')?.0.split('-').map(|it| it.parse::<u64>().ok());
        let mut next = || numbers.next().flatten();
        Some(Word { request: next()? as usize, call: next()?, input_tokens: next()? })
    };
    text.split('<').filter_map(read).collect()
}

pub fn misbehave(sim: &Simulator, seed: u64, served: Arc<[Served; 3]>) {
    sim.stop_recording();
    sim.respond_with(move |request| {
        let prompt = request.history().pop().unwrap().text;
        let mut numbers =
            prompt.rsplit_once(" request ").unwrap().1.split(|it: char| !it.is_ascii_digit());
        let [number, kind] = [(); 2].map(|()| numbers.next().unwrap().parse::<usize>().unwrap());
        let mut hasher = DefaultHasher::new();
        (seed, number, request.model()).hash(&mut hasher);
        let dice = &mut fastrand::Rng::with_seed(hasher.finish());

        let call = served[kind].calls.fetch_add(1, Relaxed);
        let mut word = Word { request: number, call, input_tokens: 0 };
        if request.model().starts_with("flaky") && dice.u8(..3) == 0 {
            return Some(fault(request, word.answer(), dice, &served[kind]));
        }
        word.input_tokens = dice.u64(1..1000);
        served[kind].input_tokens.fetch_add(word.input_tokens, Relaxed);
        let mut answer = word.answer();
        if request.is_judge() {
            let tier = if prompt.contains("SIM_SMART") { Tier::Smart } else { Tier::Fast };
            answer.text = Answer::verdict(tier, 0.9, "by chance").text;
        }
        // Slow enough, at times, for speculation, heartbeats and a client's impatience.
        let pause = Piece::Pause(Duration::from_millis(if dice.u8(..30) == 0 { 250 } else { 1 }));
        Some(if dice.bool() { answer.after(pause) } else { answer.interrupted_by(pause) }.into())
    });
}

fn fault(request: &Received, answer: Answer, dice: &mut fastrand::Rng, served: &Served) -> Reply {
    let error = overloaded_event(request.api().unwrap());
    let noise: Vec<u8> = std::iter::repeat_with(|| dice.u8(..)).take(300).collect();
    // Stalls are rare only because each takes seconds.
    let stall = if dice.u8(..12) == 0 { Piece::Hang } else { Piece::Reset };
    let answer = answer.with_usage(Usage::default());
    match dice.u8(..12) {
        0 => Script::error(429, "rate_limit_error", "Slow down").header("retry-after", "1").into(),
        1 => Script::error(402, "billing_error", "Insufficient balance").into(),
        2 => unavailable().into(),
        3 => Script::new(502, "text/html", vec![send("<html>Bad gateway</html>")]).into(),
        4 => Script::stream(Vec::new()).into(),
        5 => Script::stream(vec![Piece::Send(noise.into())]).into(),
        6 => {
            served.bare_resets.fetch_add(matches!(stall, Piece::Reset).into(), Relaxed);
            Script::no_reply(stall).into()
        }
        7 => answer.after(stall).into(),
        8 => answer.after(error).after(Piece::Reset).into(),
        9 => answer.interrupted_by(stall).into(),
        10 => answer.interrupted_by(error).interrupted_by(Piece::Reset).into(),
        _ => answer.interrupted_by(send("data: {\"cut\":")).interrupted_by(Piece::Reset).into(),
    }
}
