//! The places of a sparse matrix's entries, and the colouring that lets a few passes find them all.

use crate::{Result, require};

/// Where a matrix may be other than zero, in compressed sparse columns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    rows: usize,
    starts: Vec<usize>,
    indices: Vec<usize>,
}

impl Default for Pattern {
    fn default() -> Pattern {
        Pattern::of_columns(0, std::iter::empty())
    }
}

impl Pattern {
    /// From SciPy's `indptr` and `indices`: where each column's entries start, and the rising rows of those.
    pub fn new(rows: usize, starts: Vec<usize>, indices: Vec<usize>) -> Result<Pattern> {
        let spans = starts.first() == Some(&0) && starts.last() == Some(&indices.len()) && starts.is_sorted();
        let pattern = Pattern { rows, starts, indices };
        let is_column = |column| pattern.column(column).iter().chain([&rows]).is_sorted_by(|a, b| a < b);
        require!(
            spans && (0..pattern.shape()[1]).all(is_column) && rows <= i32::MAX as usize,
            "these are not the compressed columns of a matrix of {rows} rows"
        );
        Ok(pattern)
    }

    /// The pattern whose columns have these rising rows.
    pub(super) fn of_columns(rows: usize, columns: impl Iterator<Item = Vec<usize>>) -> Pattern {
        let mut pattern = Pattern { rows, starts: vec![0], indices: Vec::new() };
        for column in columns {
            pattern.indices.extend(column);
            pattern.starts.push(pattern.indices.len());
        }
        pattern
    }

    /// How many rows and columns the matrix has.
    pub fn shape(&self) -> [usize; 2] {
        [self.rows, self.starts.len() - 1]
    }

    /// How many entries it has.
    pub fn len(&self) -> usize {
        self.indices.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.indices.is_empty()
    }

    /// Where the entries of each column start, and then their number.
    pub fn starts(&self) -> &[usize] {
        &self.starts
    }

    /// The row of each entry.
    pub fn indices(&self) -> &[usize] {
        &self.indices
    }

    fn column(&self, column: usize) -> &[usize] {
        &self.indices[self.starts[column]..self.starts[column + 1]]
    }

    /// The row and the column of each entry, in order.
    pub fn entries(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.shape()[1]).flat_map(|column| self.column(column).iter().map(move |row| (*row, column)))
    }

    /// The pattern of the transpose.
    pub fn transposed(&self) -> Pattern {
        self.transposed_where(|_| true)
    }

    fn transposed_where(&self, keeps_column: impl Fn(usize) -> bool) -> Pattern {
        let mut rows = vec![Vec::new(); self.rows];
        self.entries().filter(|entry| keeps_column(entry.1)).for_each(|(row, column)| rows[row].push(column));
        Pattern::of_columns(self.shape()[1], rows.into_iter())
    }

    /// Greedily gives each column that has entries the first colour that no other in any of its rows has.
    fn colours(&self) -> Colours {
        let (rows, mut colours) = (self.transposed(), Colours { of: vec![None; self.shape()[1]], count: 0 });
        let mut barred_for = Vec::new();
        for column in (0..self.shape()[1]).filter(|column| !self.column(*column).is_empty()) {
            let neighbours = self.column(column).iter().flat_map(|row| rows.column(*row));
            neighbours.filter_map(|other| colours.of[*other]).for_each(|colour| barred_for[colour] = column);
            let colour = barred_for.iter().position(|barred| *barred != column).unwrap_or(barred_for.len());
            barred_for.resize(barred_for.len().max(colour + 1), column);
            colours.of[column] = Some(colour);
        }
        Colours { count: barred_for.len(), ..colours }
    }
}

/// Groups of columns, or of rows, no two of which have an entry in one place.
pub(super) struct Colours {
    pub of: Vec<Option<usize>>,
    pub count: usize,
}

/// A reverse pass costs about as much as this many forward ones, which share their work.
const REVERSE_COST: usize = 4;

/// The colours of the columns, for forward passes, and of the rows that are better found by reverse passes: those so
/// full that they would keep many columns apart. `rows` is the pattern of the matrix's transpose.
pub(super) fn colouring(rows: &Pattern) -> [Colours; 2] {
    let length = |row: usize| rows.column(row).len();
    let mut fullest: Vec<usize> = (0..rows.shape()[1]).collect();
    fullest.sort_by_key(|row| std::cmp::Reverse(length(*row)));
    // Each way needs at least as many passes as its fullest line has entries.
    let (mut counts, mut reverse, mut best) = (vec![0; rows.rows], 0, (usize::MAX, 0));
    for (position, &row) in fullest.iter().enumerate() {
        if position == 0 || length(row) < length(fullest[position - 1]) {
            best = best.min((REVERSE_COST * reverse + length(row), length(row)));
        }
        for &column in rows.column(row) {
            counts[column] += 1;
            reverse = reverse.max(counts[column]);
        }
    }
    let longest = if REVERSE_COST * reverse < best.0 { 0 } else { best.1 };
    let (light, heavy) = (|row| length(row) <= longest, |row| length(row) > longest);
    [rows.transposed_where(light).colours(), rows.transposed_where(heavy).transposed().colours()]
}
