//! Who is active on which day, as plain bitsets that any part of can be made again at will.

/// Activity is made in chunks of this many words. The users' chances repeat from chunk to chunk;
/// the draws do not.
const CHUNK_WORDS: u64 = 1 << 14;
/// Chances are fractions of 2^16.
const PRECISION: usize = 16;

pub struct Activity {
    pub users: u64,
    /// For each 64 users, the bits of their chances, lowest first, so that one pass over 16
    /// random words draws for all 64.
    chances: Vec<[u64; PRECISION]>,
}

impl Activity {
    /// Users differ: each is active with chance 5·r⁴·density, for their own uniform r.
    pub fn skewed(users: u64, density: f64) -> Self {
        Self::new(users, |r| 5.0 * r.powi(4) * density)
    }

    pub fn uniform(users: u64, density: f64) -> Self {
        Self::new(users, |_| density)
    }

    fn new(users: u64, chance: impl Fn(f64) -> f64) -> Self {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut chances = vec![[0; PRECISION]; users.div_ceil(64).min(CHUNK_WORDS) as usize];
        for planes in &mut chances {
            for user in 0..64 {
                let fraction = (chance(rng.f64()) * 65536.0).round() as u16;
                for (bit, plane) in planes.iter_mut().enumerate() {
                    *plane |= u64::from(fraction >> bit & 1) << user;
                }
            }
        }
        Self { users, chances }
    }

    /// The first word of each chunk.
    pub fn chunks(&self) -> impl Iterator<Item = u64> + use<> {
        (0..self.users.div_ceil(64)).step_by(CHUNK_WORDS as usize)
    }

    pub fn words(&self, day: usize, first_word: u64) -> Vec<u64> {
        let mut rng = fastrand::Rng::with_seed((day as u64) << 40 | first_word).fork();
        let users_left = self.users - first_word * 64;
        let draw = |planes: &[u64; PRECISION]| {
            planes.iter().fold(0, |below, &chance| {
                let random = rng.u64(..);
                (chance & !random) | (!(chance ^ random) & below)
            })
        };
        let chances = self.chances.iter().take(users_left.div_ceil(64) as usize);
        let mut words: Vec<u64> = chances.map(draw).collect();
        if let Some(partial) = words.get_mut((users_left / 64) as usize) {
            *partial &= (1 << (users_left % 64)) - 1;
        }
        words
    }

    pub fn day(&self, day: usize) -> Vec<u32> {
        let mut users = Vec::new();
        for first_word in self.chunks() {
            for (index, mut word) in (first_word..).zip(self.words(day, first_word)) {
                while word != 0 {
                    users.push(index as u32 * 64 + word.trailing_zeros());
                    word &= word - 1;
                }
            }
        }
        users
    }
}
