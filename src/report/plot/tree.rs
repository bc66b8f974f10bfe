//! A decision tree from left to right, with a row for each leaf.

use anyhow::Result;
use jetgov_core::model::Node;
use jetgov_daemon::text::counted;
use jetgov_daemon::words::Describe;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, VPos};

use super::sheet::{self, Area, GRID, INK, Sheet};

/// Below this a drawing is too large to follow.
pub const MAX_LEVELS: usize = 5;
// These are in pixels.
const BOX: (i32, i32) = (190, 40);
const STEP: (i32, i32) = (245, 52);
const EDGE: i32 = 10;

pub fn figure(root: &Node, title: &str, caption: &str) -> Result<String> {
    let width = STEP.0 * root.depth().clamp(1, MAX_LEVELS) as i32 + BOX.0 + 2 * EDGE;
    let size = (width as u32, (STEP.1 * rows(root, 0) + EDGE) as u32);
    Sheet { title, caption, ..Sheet::default() }.svg(size, |area| draw(area, root, 0, 0).map(drop))
}

fn rows(node: &Node, level: usize) -> i32 {
    let split = node.split.as_ref().filter(|_| level < MAX_LEVELS);
    split.map_or(1, |split| rows(&split.yes, level + 1) + rows(&split.no, level + 1))
}

/// Draws `node` and all below it, from `row` on. Gives the height of its own box's middle.
fn draw(area: &Area, node: &Node, level: usize, row: i32) -> Result<i32> {
    let x = EDGE + STEP.0 * level as i32;
    let mut y = EDGE / 2 + STEP.1 * row + STEP.1 / 2;
    let curves = counted(node.curves, "curve");
    let lines = match &node.split {
        None => [node.gpu_hz.to_string(), curves],
        Some(_) if level >= MAX_LEVELS => [format!("{} more leaves", node.leaves()), curves],
        Some(split) => {
            let yes = draw(area, &split.yes, level + 1, row)?;
            let no = draw(area, &split.no, level + 1, row + rows(&split.yes, level + 1))?;
            y = (yes + no) / 2;
            let (from, bend, to) = (x + BOX.0, x + BOX.0 + 15, x + STEP.0);
            for (answer, end) in [("yes", yes), ("no", no)] {
                area.draw(&PathElement::new([(from, y), (bend, y), (bend, end), (to, end)], INK))?;
                let above = ((bend + to) / 2, end - 4);
                sheet::write(area, answer, above, 14, (HPos::Center, VPos::Bottom))?;
            }
            [split.condition.describe() + "?", format!("if unknown, {}", node.gpu_hz)]
        }
    };
    let corners = [(x, y - BOX.1 / 2), (x + BOX.0, y + BOX.1 / 2)];
    if node.split.is_none() {
        area.draw(&Rectangle::new(corners, GRID.filled()))?;
    }
    area.draw(&Rectangle::new(corners, INK))?;
    for (line, (offset, size)) in lines.iter().zip([(-8, 16), (9, 13)]) {
        sheet::write(area, line, (x + BOX.0 / 2, y + offset), size, (HPos::Center, VPos::Center))?;
    }
    Ok(y)
}
