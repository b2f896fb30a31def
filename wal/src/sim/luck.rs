//! Decides which unsynced changes survive.

use fastrand::Rng;

pub struct Luck {
    rng: Rng,
    keep: f64,
    tear: f64,
}

impl Luck {
    /// The odds differ from seed to seed: with even odds alone, the states where just one change
    /// of many is missing, or present, would never come up.
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let keep = [0.1, 0.5, 0.5, 0.9, 0.9, 0.98, 1.0][rng.usize(..7)];
        let tear = [0.0, 0.05, 0.5][rng.usize(..3)];
        let keep = if seed == 0 { 0.0 } else { keep };
        Self { rng, keep, tear }
    }

    pub fn keeps(&mut self) -> bool {
        self.rng.f64() < self.keep
    }

    pub fn tears(&mut self) -> bool {
        self.rng.f64() < self.tear
    }

    pub fn coin(&mut self) -> bool {
        self.rng.bool()
    }
}
