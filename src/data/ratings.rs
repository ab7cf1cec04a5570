//! Ratings from games between pairs: the Bradley–Terry model on Elo's scale, with intervals.

use serde::{Deserialize, Serialize};

const MAX_PLAYERS: usize = 100;
const AVERAGE: f64 = 1000.0;
/// A lead of 400 points means odds of ten to one.
const POINTS_A_LOGIT: f64 = 400.0 / std::f64::consts::LN_10;
/// A normal prior with a deviation of about 350 points, so that one who wins every game has a finite rating.
const PRIOR_PRECISION: f64 = 0.25;
const MOST_STEPS: usize = 50;

#[derive(Deserialize)]
pub(super) struct Game {
    first: String,
    second: String,
    /// 1 if the first has won, 0 if the second has, and 0.5 for a draw.
    score: f64,
}

#[derive(Debug, Serialize)]
pub(super) struct Rating<'a> {
    name: &'a str,
    rating: i64,
    /// The ends of the 95% interval of its distance from the average.
    low: i64,
    high: i64,
    points: f64,
    games: u64,
}

/// All the games of one player against another.
#[derive(Clone, Copy, Default)]
struct Tally {
    games: f64,
    points: f64,
}

/// The best player comes first.
pub(super) fn ratings(games: &[Game]) -> Result<Vec<Rating<'_>>, String> {
    let mut names = Vec::from_iter(games.iter().flat_map(|game| [&*game.first, &*game.second]));
    names.sort_unstable();
    names.dedup();
    if names.len() > MAX_PLAYERS {
        return Err(format!("there are more than {MAX_PLAYERS} players"));
    }
    let mut table = vec![vec![Tally::default(); names.len()]; names.len()];
    for Game { first, second, score } in games {
        if first == second || !(0.0..=1.0).contains(score) {
            return Err(format!("a game has two players and a `score` from 0 to 1, not {first}, {second} and {score}"));
        }
        let [first, second] = [first, second].map(|name| names.partition_point(|other| *other < name.as_str()));
        for (own, other, points) in [(first, second, *score), (second, first, 1.0 - score)] {
            table[own][other].games += 1.0;
            table[own][other].points += points;
        }
    }
    let (strengths, variances) = fit(&table);
    let scaled = |logits: f64| (AVERAGE + logits * POINTS_A_LOGIT).round() as i64;
    let rating = |(player, name): (usize, _)| {
        let (strength, margin) = (strengths[player], 1.96 * f64::sqrt(variances[player]));
        let against = &table[player];
        Rating {
            name,
            rating: scaled(strength),
            low: scaled(strength - margin),
            high: scaled(strength + margin),
            points: against.iter().map(|tally| tally.points).sum(),
            games: against.iter().map(|tally| tally.games as u64).sum(),
        }
    };
    let mut ratings = Vec::from_iter(names.into_iter().enumerate().map(rating));
    ratings.sort_by_key(|player| -player.rating);
    Ok(ratings)
}

/// The likeliest strengths, by Newton's method, and their variances from the curvature there.
fn fit(table: &[Vec<Tally>]) -> (Vec<f64>, Vec<f64>) {
    let count = table.len();
    let (mut strengths, mut covariance) = (vec![0.0; count], Vec::new());
    for _ in 0..MOST_STEPS {
        let (mut slope, mut curvature) = (vec![0.0; count], vec![vec![0.0; count]; count]);
        for (own, against) in table.iter().enumerate() {
            slope[own] -= PRIOR_PRECISION * strengths[own];
            curvature[own][own] += PRIOR_PRECISION;
            for (other, Tally { games, points }) in against.iter().enumerate() {
                let chance = 1.0 / (1.0 + f64::exp(strengths[other] - strengths[own]));
                slope[own] += points - games * chance;
                curvature[own][own] += games * chance * (1.0 - chance);
                curvature[own][other] -= games * chance * (1.0 - chance);
            }
        }
        covariance = inverse(curvature);
        let steps =
            Vec::from_iter(covariance.iter().map(|row| row.iter().zip(&slope).map(|(a, b)| a * b).sum::<f64>()));
        let longest = steps.iter().fold(0.0, |longest, step| step.abs().max(longest));
        strengths.iter_mut().zip(steps).for_each(|(strength, step)| *strength += step / longest.max(1.0));
        if longest < 1e-6 {
            break;
        }
    }
    // Games say nothing about the average, whose variance is the prior's alone.
    let of_average = 1.0 / (PRIOR_PRECISION * count as f64);
    (strengths, (0..count).map(|player| covariance[player][player] - of_average).collect())
}

/// Gauss–Jordan elimination in place. The matrix is positive definite, so it needs no pivoting.
fn inverse(mut matrix: Vec<Vec<f64>>) -> Vec<Vec<f64>> {
    for column in 0..matrix.len() {
        let mut pivot_row = std::mem::take(&mut matrix[column]);
        let pivot = std::mem::replace(&mut pivot_row[column], 1.0);
        pivot_row.iter_mut().for_each(|value| *value /= pivot);
        for row in matrix.iter_mut().filter(|row| !row.is_empty()) {
            let factor = std::mem::take(&mut row[column]);
            row.iter_mut().zip(&pivot_row).for_each(|(value, of_pivot)| *value -= factor * of_pivot);
        }
        matrix[column] = pivot_row;
    }
    matrix
}

#[cfg(test)]
mod tests {
    use super::*;

    fn games(first: &str, second: &str, won: usize, of: usize) -> Vec<Game> {
        (0..of).map(|game| Game { first: first.into(), second: second.into(), score: f64::from(game < won) }).collect()
    }

    #[test]
    fn many_games_give_the_textbook_rating_and_interval() {
        // Odds of 3 to 1 are a lead of 191 points, whose standard error is 174 / sqrt(4000 * 3 / 16).
        let games = games("b", "a", 3000, 4000);
        let rated = Vec::from_iter(ratings(&games).unwrap().iter().map(|it| (it.name, it.low, it.rating, it.high)));
        assert_eq!(rated, [("b", 1089, 1095, 1102), ("a", 898, 905, 911)]);
    }

    #[test]
    fn a_few_wins_order_the_players_and_do_not_tell_them_apart() {
        let games = Vec::from_iter([games("c", "b", 2, 2), games("b", "a", 2, 2)].into_iter().flatten());
        let rated = ratings(&games).unwrap();
        assert_eq!(Vec::from_iter(rated.iter().map(|it| (it.name, it.points))), [("c", 2.0), ("b", 2.0), ("a", 0.0)]);
        assert!(rated[0].low < rated[2].high && rated[1].rating == 1000, "{rated:?}");
    }
}
