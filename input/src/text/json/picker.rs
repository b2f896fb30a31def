//! Picks the wanted fields out of JSON objects.

use super::scanner::Scanner;
use crate::batch::{Place, Text};

/// A path with more dots than this is split only at its first.
const MOST_DOTS: usize = 8;

/// The keys of one object that lead to wanted fields. A key may hold dots itself, so a path is
/// entered once for each way to split it.
#[derive(Default)]
pub struct Picker(Vec<Branch>);

struct Branch {
    key: Box<[u8]>,
    /// The column whose path ends here.
    column: Option<usize>,
    below: Picker,
}

/// One record's cells.
pub struct Picked<'a, 'text> {
    pub text: &'a mut Text<'text>,
    pub cells: &'a mut [Place],
    /// A column whose field is an object or an array.
    pub nested: Option<usize>,
}

impl Picker {
    pub fn new<'a>(paths: impl IntoIterator<Item = &'a str>) -> Picker {
        let mut picker = Picker::default();
        for (column, path) in paths.into_iter().enumerate() {
            picker.add(path, column);
        }
        picker
    }

    fn add(&mut self, path: &str, column: usize) {
        self.branch(path).column = Some(column);
        let is_long = path.matches('.').count() > MOST_DOTS;
        for (dot, _) in path
            .match_indices('.')
            .take(if is_long { 1 } else { MOST_DOTS })
        {
            self.branch(&path[..dot])
                .below
                .add(&path[dot + 1..], column);
        }
    }

    fn branch(&mut self, key: &str) -> &mut Branch {
        let known = self
            .0
            .iter()
            .position(|branch| branch.matches(key.as_bytes()));
        let index = known.unwrap_or_else(|| {
            self.0.push(Branch {
                key: key.as_bytes().into(),
                column: None,
                below: Picker::default(),
            });
            self.0.len() - 1
        });
        &mut self.0[index]
    }

    /// If this key leads to wanted fields, the column whose path ends there, and those below it.
    pub fn follow(&self, key: &[u8]) -> Option<(Option<usize>, &Picker)> {
        let branch = self.0.iter().find(|branch| branch.matches(key))?;
        Some((branch.column, &branch.below))
    }

    /// Reads the object or the array at the scanner.
    pub fn pick_nested(&self, scanner: &mut Scanner, picked: &mut Picked) -> Option<()> {
        if scanner.peek()? != b'[' {
            return self.pick(scanner, picked);
        }
        // The items of an array go by their positions, from 0.
        let (mut position, mut digits) = (0u64, itoa::Buffer::new());
        scanner.items(|scanner| {
            let key = digits.format(position).as_bytes();
            position += 1;
            match self.0.iter().find(|branch| branch.matches(key)) {
                Some(branch) => branch.take(scanner, picked),
                None => self.pick_pair(scanner, picked),
            }
        })
    }

    /// Reads the object at the scanner.
    pub fn pick(&self, scanner: &mut Scanner, picked: &mut Picked) -> Option<()> {
        scanner.members(
            |scanner, key| match self.0.iter().find(|branch| branch.matches(key)) {
                Some(branch) => branch.take(scanner, picked),
                None => scanner.skip(),
            },
        )
    }

    /// Reads one `{"key": K, "value": V}` of an array as the field `K`. Where `V` is an object with
    /// a field for each type, as in GA4, the one that is set counts.
    fn pick_pair(&self, scanner: &mut Scanner, picked: &mut Picked) -> Option<()> {
        if scanner.peek()? != b'{' {
            return scanner.skip();
        }
        let (mut branch, mut value) = (None, None);
        scanner.members(|scanner, name| {
            if name == b"key" && scanner.peek()? == b'"' {
                let key = scanner.scalar()?;
                let key = scanner.decode(&key)?;
                branch = self.0.iter().find(|branch| branch.matches(&key));
                return Some(());
            }
            value = value.take().or((name == b"value").then(|| scanner.clone()));
            scanner.skip()
        })?;
        let Some((branch, mut value)) = branch.zip(value) else {
            return Some(());
        };
        match value.peek()? {
            b'{' => value.members(|scanner, name| match name.ends_with(b"_value") {
                true => branch.take(scanner, picked),
                false => scanner.skip(),
            }),
            _ => branch.take(&mut value, picked),
        }
    }
}

impl Branch {
    #[inline(always)]
    fn matches(&self, key: &[u8]) -> bool {
        self.key.len() == key.len() && (*self.key == *key || self.key.eq_ignore_ascii_case(key))
    }

    #[inline(always)]
    fn take(&self, scanner: &mut Scanner, picked: &mut Picked) -> Option<()> {
        if matches!(scanner.peek()?, b'{' | b'[') {
            return self.take_nested(scanner, picked);
        }
        let scalar = scanner.scalar()?;
        let Some(column) = self.column else {
            // Exports often hold an object as a string. One that is not JSON has no fields.
            let inner = scanner.decode(&scalar)?;
            let _ = self.below.pick_nested(&mut Scanner::new(&inner, 0), picked);
            return Some(());
        };
        if !scalar.range.is_empty() {
            let is_in_place = !scalar.is_escaped && std::ptr::eq(scanner.text, picked.text.source);
            picked.cells[column] = match is_in_place {
                true => scalar.range.into(),
                false => picked.text.add(&scanner.decode(&scalar)?),
            };
        }
        Some(())
    }

    fn take_nested(&self, scanner: &mut Scanner, picked: &mut Picked) -> Option<()> {
        picked.nested = picked.nested.or(self.column);
        self.below.pick_nested(scanner, picked)
    }
}
