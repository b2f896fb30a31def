//! Expressions, with a meaning that owes nothing to the engine's evaluator.

use std::ops::RangeInclusive;

use bitshelf::{Expr, Key, Space};

use super::{Model, Terrain};

#[derive(Clone, Debug)]
pub enum Formula {
    Key(Key),
    Range(RangeInclusive<u64>),
    /// The keys that start with this, as arguments of a function.
    Prefix(&'static str),
    Call(Function, Vec<Formula>),
    Binary(char, Box<[Formula; 2]>),
}

#[derive(Clone, Copy, Debug)]
pub enum Function {
    Any,
    All,
    Odd,
    AtLeast(u8),
    Exactly(u8),
}

impl Formula {
    pub fn random(terrain: &mut Terrain) -> Self {
        let depth = terrain.rng.u8(..=3);
        Self::nested(terrain, depth)
    }

    fn nested(terrain: &mut Terrain, depth: u8) -> Self {
        if depth == 0 || terrain.one_in(5) {
            return match terrain.one_in(10) {
                true => Self::Range(terrain.range()),
                false => Self::Key(terrain.key()),
            };
        }
        if terrain.rng.bool() {
            let operator = ['&', '|', '^', '-'][terrain.rng.usize(..4)];
            let sides = [(); 2].map(|()| Self::nested(terrain, depth - 1));
            return Self::Binary(operator, Box::new(sides));
        }
        let count = terrain.size(if depth == 1 { 12 } else { 3 }) as u8;
        let threshold = terrain.rng.u8(1..=count + 1);
        let function = match terrain.rng.u8(..5) {
            0 => Function::Any,
            1 => Function::All,
            2 => Function::Odd,
            3 => Function::AtLeast(threshold),
            _ => Function::Exactly(threshold),
        };
        let argument = |_| match terrain.one_in(12) {
            true => Self::Prefix(["k", "k1", "nothing"][terrain.rng.usize(..3)]),
            false => Self::nested(terrain, depth - 1),
        };
        Self::Call(function, (0..count).map(argument).collect())
    }

    pub fn expr(&self) -> Expr {
        match self {
            Self::Key(key) => Expr::key(key),
            Self::Range(range) => Expr::range(range.clone()),
            Self::Prefix(prefix) => Expr::glob(format!("{prefix}*")),
            Self::Call(function, arguments) => {
                let arguments = arguments.iter().map(Self::expr);
                match *function {
                    Function::Any => Expr::any(arguments),
                    Function::All => Expr::all(arguments),
                    Function::Odd => Expr::odd(arguments),
                    Function::AtLeast(n) => Expr::at_least(n.into(), arguments),
                    Function::Exactly(n) => Expr::exactly(n.into(), arguments),
                }
            }
            Self::Binary(operator, sides) => {
                let (left, right) = (sides[0].expr(), sides[1].expr());
                match operator {
                    '&' => left & right,
                    '|' => left | right,
                    '^' => left ^ right,
                    _ => left - right,
                }
            }
        }
    }

    /// The formula in the syntax of `Expr::parse`, if that can express it.
    pub fn text(&self) -> Option<String> {
        match self {
            Self::Key(key) if key.space() == Space::MAIN => str::from_utf8(key.name())
                .ok()
                .map(|name| format!("\"{name}\"")),
            Self::Range(range) if !range.is_empty() => Some(format!(
                "range({}..{})",
                range.start(),
                range.end().checked_add(1)?
            )),
            Self::Prefix(prefix) => Some(format!("{prefix}*")),
            Self::Call(function, arguments) if !arguments.is_empty() => {
                let opening = match function {
                    Function::Any => "any(".into(),
                    Function::All => "all(".into(),
                    Function::Odd => return None,
                    Function::AtLeast(n) => format!("atleast({n}, "),
                    Function::Exactly(n) => format!("exactly({n}, "),
                };
                let arguments: Option<Vec<_>> = arguments.iter().map(Self::text).collect();
                Some(format!("{opening}{})", arguments?.join(", ")))
            }
            Self::Binary(operator, sides) => Some(format!(
                "({} {operator} {})",
                sides[0].text()?,
                sides[1].text()?
            )),
            _ => None,
        }
    }

    /// The offsets, ascending.
    pub fn evaluate(&self, model: &Model) -> Vec<u64> {
        let inputs: Vec<_> = match self {
            Self::Key(key) => return model.offsets(key),
            Self::Range(range) => return range.clone().collect(),
            _ => self
                .children(model)
                .iter()
                .map(|child| child.evaluate(model))
                .collect(),
        };
        let keeps = |offset: u64, holders: usize| match self {
            Self::Call(Function::All, _) | Self::Binary('&', _) => holders == inputs.len(),
            Self::Call(Function::Odd, _) | Self::Binary('^', _) => holders % 2 == 1,
            Self::Call(Function::AtLeast(n), _) => holders >= usize::from(*n),
            Self::Call(Function::Exactly(n), _) => holders == usize::from(*n),
            Self::Binary('-', _) => holders == 1 && inputs[1].binary_search(&offset).is_err(),
            _ => true,
        };
        let kept = holders(&inputs)
            .into_iter()
            .filter(|(offset, n)| keeps(*offset, *n));
        kept.map(|(offset, _)| offset).collect()
    }

    /// The keys and ranges that it reads.
    pub fn leaves(&self, model: &Model) -> Vec<Self> {
        match self {
            Self::Key(_) | Self::Range(_) => vec![self.clone()],
            _ => self
                .children(model)
                .iter()
                .flat_map(|child| child.leaves(model))
                .collect(),
        }
    }

    fn children(&self, model: &Model) -> Vec<Self> {
        match self {
            Self::Key(_) | Self::Range(_) => Vec::new(),
            Self::Prefix(prefix) => {
                let mut keys: Vec<_> = model.keys.keys().cloned().collect();
                keys.retain(|key| {
                    key.space() == Space::MAIN && key.name().starts_with(prefix.as_bytes())
                });
                if keys.is_empty() {
                    keys.push(Key::new("missing"));
                }
                keys.into_iter().map(Self::Key).collect()
            }
            Self::Binary(_, sides) => sides.to_vec(),
            Self::Call(_, arguments) => (arguments.iter())
                .flat_map(|argument| match argument {
                    Self::Prefix(_) => argument.children(model),
                    _ => vec![argument.clone()],
                })
                .collect(),
        }
    }
}

/// Each offset of any input, ascending, with the number of inputs that hold it.
pub fn holders(inputs: &[Vec<u64>]) -> Vec<(u64, usize)> {
    let mut all = inputs.concat();
    all.sort();
    all.chunk_by(u64::eq)
        .map(|same| (same[0], same.len()))
        .collect()
}
