//! Symmetric positive definite systems.

/// A symmetric matrix, stored as its lower triangle, row by row.
#[derive(Clone, Debug, Default)]
pub struct Symmetric {
    size: usize,
    cells: Vec<f64>,
}

/// `L` such that `L Lᵀ` is the matrix.
#[derive(Clone, Debug, Default)]
pub struct Cholesky(Symmetric);

fn start_of(row: usize) -> usize {
    row * (row + 1) / 2
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    let mut sum = 0.0;
    for index in 0..a.len().min(b.len()) {
        sum += a[index] * b[index];
    }
    sum
}

pub fn add_scaled(sum: &mut [f64], scale: f64, other: &[f64]) {
    for index in 0..sum.len().min(other.len()) {
        sum[index] += scale * other[index];
    }
}

impl Symmetric {
    /// `cell` is asked for each row and each column up to the diagonal.
    pub fn new(size: usize, cell: &dyn Fn(usize, usize) -> f64) -> Self {
        let mut cells = Vec::with_capacity(start_of(size));
        for row in 0..size {
            cells.extend((0..=row).map(|column| cell(row, column)));
        }
        Self { size, cells }
    }

    fn row(&self, row: usize) -> &[f64] {
        &self.cells[start_of(row)..start_of(row + 1)]
    }

    /// Adds `weight × vector × vectorᵀ`.
    pub fn add_outer(&mut self, weight: f64, vector: &[f64]) {
        for (row, &value) in vector.iter().enumerate() {
            if value != 0.0 {
                let cells = &mut self.cells[start_of(row)..start_of(row + 1)];
                add_scaled(cells, weight * value, vector);
            }
        }
    }

    pub fn factor(mut self) -> Cholesky {
        for row in 0..self.size {
            for column in 0..=row {
                let known = dot(&self.row(row)[..column], self.row(column));
                let left = self.row(row)[column] - known;
                self.cells[start_of(row) + column] = if column == row {
                    // Rounding can take the last of a nearly singular matrix.
                    left.max(1e-12).sqrt()
                } else {
                    left / self.row(column)[column]
                };
            }
        }
        Cholesky(self)
    }
}

impl Cholesky {
    /// `L⁻¹ vector`, whose squared length is `vectorᵀ matrix⁻¹ vector`.
    pub fn whiten(&self, mut vector: Vec<f64>) -> Vec<f64> {
        for row in 0..self.0.size {
            let cells = self.0.row(row);
            vector[row] = (vector[row] - dot(&cells[..row], &vector)) / cells[row];
        }
        vector
    }

    /// Gives `matrix⁻¹ vector`.
    pub fn solve(&self, vector: Vec<f64>) -> Vec<f64> {
        let mut vector = self.whiten(vector);
        for row in (0..self.0.size).rev() {
            let cells = self.0.row(row);
            vector[row] /= cells[row];
            let solved = vector[row];
            add_scaled(&mut vector[..row], -solved, cells);
        }
        vector
    }

    /// The columns of `matrix⁻¹`.
    pub fn inverse(&self) -> Vec<Vec<f64>> {
        let size = self.0.size;
        let unit = |column| Vec::from_iter((0..size).map(|row| f64::from(row == column)));
        (0..size).map(|column| self.solve(unit(column))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_system_is_solved() {
        // The rows are 2 2 0, 2 5 0 and 0 0 1.
        let mut matrix = Symmetric::new(3, &|row, column| f64::from(row == column));
        matrix.add_outer(1.0, &[1.0, 2.0, 0.0]);
        let solved = matrix.factor().solve(vec![0.0, -3.0, 7.0]);
        for (got, expected) in solved.iter().zip([1.0, -1.0, 7.0]) {
            assert!((got - expected).abs() < 1e-12, "{solved:?}");
        }
    }
}
