//! Names for workers that the person has not named.

const TRAITS: &str =
    "amber bold brisk calm clear deep eager fair keen kind lucky merry neat proud quick quiet sunny swift tidy warm";
const TREES: &str =
    "alder ash aspen beech birch cedar elm fig fir hazel holly larch lime maple oak olive pine plum rowan yew";

/// An endless row of different names. `seed` says where it starts.
pub fn made_up(seed: usize) -> impl Iterator<Item = String> {
    let all =
        Vec::from_iter(TRAITS.split(' ').flat_map(|first| TREES.split(' ').map(move |tree| format!("{first}-{tree}"))));
    (0..).map(move |at| match (&all[(seed % all.len() + at) % all.len()], at / all.len()) {
        (name, 0) => name.clone(),
        (name, round) => format!("{name}-{}", round + 1),
    })
}

#[test]
fn no_name_comes_twice() {
    assert_eq!(std::collections::BTreeSet::from_iter(made_up(usize::MAX).take(1000)).len(), 1000);
}
