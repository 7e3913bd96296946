//! Random steps, undone back to a random one, leave all exactly as it was then.

use crate::support::{Fixture, in_both_formats};
use fastrand::Rng;
use jiff::Timestamp;

const PATHS: [&str; 9] = ["a", "b", "a/x", "a/y", "b/x", "a/x/deep", "docs", "docs/guide.md", "data"];
const ON_FILES: [&str; 17] = [
    "echo $RANDOM >@1",
    "echo $RANDOM >@1",
    "echo $RANDOM >>@1",
    "seq 200000 >@1",
    "echo $RANDOM | dd of=@1 bs=1 seek=2 conv=notrunc",
    "truncate -s 3 @1",
    "sed -i s/1/2/ @1",
    "mkdir -p @1",
    "mkdir -p @1",
    "rm -rf @1",
    "mv -T @1 @2",
    "mv -T @1 @2",
    "cp -rT --remove-destination @1 @2",
    "ln -sfT nowhere/at/all @1",
    "chmod 750 @1",
    "chmod go-r @1",
    "touch @1",
];
const ON_GIT: [&str; 10] = [
    "git add -A",
    "git add -A && git commit -m $RANDOM",
    "git reset --hard",
    "git reset --hard HEAD~",
    "git clean -fdx",
    "git stash -u",
    "git stash pop",
    "git tag -f mine",
    "git switch -C side",
    "git switch w1",
];

fn script(random: &mut Rng) -> String {
    let line = |random: &mut Rng| {
        let kinds = if random.u8(..4) == 0 { &ON_GIT[..] } else { &ON_FILES };
        let (line, top) = (kinds[random.usize(..kinds.len())], if random.u8(..5) == 0 { "$MAIN/" } else { "" });
        let [one, two] = [(); 2].map(|()| format!("\"{top}{}\"", PATHS[random.usize(..PATHS.len())]));
        format!("{{ {}; }} &>/dev/null || true\n", line.replace("@1", &one).replace("@2", &two))
    };
    format!("RANDOM={}\n{}", random.u16(..), String::from_iter((0..random.usize(1..8)).map(|_| line(random))))
}

fn live_and_undo(f: &Fixture, seed: u64) {
    let (mut random, mut past, mut scripts) = (Rng::with_seed(seed), Vec::new(), String::new());
    for _ in 0..3 {
        for _ in 0..6 {
            past.push((f.files_and_git(), Timestamp::now()));
            let script = script(&mut random);
            scripts += &format!("# step\n{script}");
            f.guard(&[], &format!("echo $RANDOM >>count; {script}")).ok();
        }
        // What lies after that moment stays on record, so a later round undoes this undo too.
        let back_to = random.usize(..past.len());
        let (then, time) = &past[back_to];
        scripts += &format!("# back to before step {back_to}\n");
        let undone = f.treeguard(["undo", "--since", &time.to_string()]).run();
        assert!(undone.status.success(), "seed {seed}: {undone}\n{scripts}");
        assert_eq!(&f.files_and_git(), then, "seed {seed}:\n{scripts}");
    }
}

#[test]
fn random_steps_are_undone_back_to_any_moment() {
    let seeds = std::env::var("TREEGUARD_TEST_UNDO_SEEDS").map_or(2, |count| count.parse().unwrap());
    for seed in 0..seeds {
        in_both_formats(|f| {
            f.treeguard(["mount"]).ok();
            live_and_undo(f, seed * 2 + u64::from(f.common.join("reftable").exists()));
            f.treeguard(["unmount"]).ok();
        });
    }
}
