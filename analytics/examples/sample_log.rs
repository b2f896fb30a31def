//! Writes the bundled sample log: five months of an imaginary note-taking app.
//!
//! ```text
//! cargo run -p bitshelf-analytics --example sample_log > examples/events.csv
//! ```

use bitshelf_analytics::jiff::ToSpan;
use bitshelf_analytics::jiff::civil::{Date, Weekday, date};
use fastrand::Rng;

const FIRST_DAY: Date = date(2025, 1, 6);
const DAYS: i32 = 150;
/// A launch brings a wave of visitors who mostly leave, and a later release keeps users longer.
const LAUNCH: i32 = 57;
const RELEASE: i32 = 84;

fn main() {
    let mut rng = Rng::with_seed(2025);
    let mut rows = Vec::new();
    let mut users = 0;
    for day in 0..DAYS {
        let wave = if day >= LAUNCH {
            70.0 * 0.7_f64.powi(day - LAUNCH)
        } else {
            0.0
        };
        let signups =
            (8.0 + f64::from(day) * 0.05 + wave) * weekday_factor(day) * (0.7 + 0.6 * rng.f64());
        for _ in 0..signups.round() as u32 {
            users += 1;
            let loyalty = if wave > 10.0 {
                0.5
            } else if day >= RELEASE {
                1.5
            } else {
                1.0
            };
            live(&mut rng, &format!("u{users:04}"), day, loyalty, &mut rows);
        }
    }
    rows.sort();
    println!("time,user_id,event,platform\n{}", rows.join("\n"));
}

fn weekday_factor(day: i32) -> f64 {
    match (FIRST_DAY + day.days()).weekday() {
        Weekday::Saturday | Weekday::Sunday => 0.7,
        _ => 1.0,
    }
}

/// Adds the rows of one user, from the day they sign up.
fn live(rng: &mut Rng, user: &str, joined: i32, loyalty: f64, rows: &mut Vec<String>) {
    let platform = ["web", "web", "web", "ios", "ios", "android"][rng.usize(..6)];
    let keenness = 0.08 + 0.9 * rng.f64().powi(3);
    let stays = match rng.f64() / loyalty {
        ..0.2 => DAYS,
        ..0.7 => (-16.0 * (1.0 - rng.f64()).ln()) as i32,
        _ => rng.i32(0..3),
    };
    let (mut shared, mut upgraded) = (false, false);
    for day in joined..DAYS.min(joined + stays + 1) {
        let novelty = 0.4 * 0.75_f64.powi(day - joined);
        if day > joined && rng.f64() > (keenness + novelty) * weekday_factor(day) {
            continue;
        }
        let shares = rng.f64() < 0.04 + novelty * 0.6;
        let upgrades = shared && !upgraded && rng.f64() < 0.02 + novelty;
        (shared, upgraded) = (shared || shares, upgraded || upgrades);
        let mut time = (FIRST_DAY + day.days()).at(rng.i8(6..22), rng.i8(0..60), 0, 0);
        for (event, happens) in [
            ("signup", day == joined),
            ("login", true),
            ("share", shares),
            ("upgrade", upgrades),
        ] {
            if happens {
                rows.push(format!(
                    "{},{user},{event},{platform}",
                    time.strftime("%F %R")
                ));
                time += rng.i32(1..20).minutes();
            }
        }
    }
}
