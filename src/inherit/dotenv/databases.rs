//! Which values name a database on this machine, and where in them that name ends.

use super::parse::Assignment;

const SCHEMES: [&str; 9] =
    ["postgres", "postgresql", "postgis", "ecto", "mysql", "mysql2", "trilogy", "mariadb", "mongodb"];
/// A key for a database's name is one of these, perhaps after a word of its own, and then one of `NAMES`.
const STEMS: [&str; 9] = ["DB_", "DATABASE_", "PG", "PG_", "POSTGRES_", "MYSQL_", "MARIADB_", "MONGO_", "MONGODB_"];
const NAMES: [&str; 4] = ["DATABASE", "NAME", "DB", "INITDB_DATABASE"];
const COMPOSE_PROJECT: &str = "COMPOSE_PROJECT_NAME";

/// Where in the value the name lies that is to be the worker's own. `all` is the whole file.
pub fn name_in(assignment: &Assignment, all: &[Assignment]) -> Option<std::ops::Range<usize>> {
    let value = str::from_utf8(assignment.value).ok()?;
    let place = match value.contains("://") {
        true => name_in_url(value, all)?,
        false if is_key_of_a_name(assignment.key, all) => 0..value.len(),
        false => return None,
    };
    let name = &value[place.clone()];
    let is_plain = |name: &str| name.chars().all(|letter| letter.is_alphanumeric() || "_-%".contains(letter));
    let is_a_name = match name.split_once('$') {
        // It takes the name from another key, which is renamed itself if it is a usual one.
        Some((_, rest)) => rest.contains('}') && !is_key_of_a_name(variable_in(name), all),
        None => !name.is_empty() && is_plain(name),
    };
    is_a_name.then_some(place)
}

fn name_in_url(url: &str, all: &[Assignment]) -> Option<std::ops::Range<usize>> {
    let (scheme, rest) = url.split_once("://")?;
    let scheme = scheme.trim_start_matches("jdbc:").split('+').next()?;
    let before_options = rest.split('?').next()?;
    let after_user = before_options.rsplit('@').next()?;
    let (address, name) = after_user.split_once('/')?;
    let end = url.len() - rest.len() + before_options.len();
    (SCHEMES.contains(&scheme) && is_local(address, all)).then(|| end - name.len()..end)
}

fn is_key_of_a_name(key: &str, all: &[Assignment]) -> bool {
    let is_local_server = |stem: &str| {
        let says = |name: &str| value_of(&format!("{stem}{name}"), all);
        says("HOST").is_none_or(|host| is_local(host, all))
            && ["CONNECTION", "ENGINE"].iter().all(|name| says(name).is_none_or(|kind| !kind.contains("sqlite")))
    };
    let is_usual = |stem: &&str| {
        STEMS.iter().filter_map(|usual| stem.strip_suffix(usual)).any(|own| own.is_empty() || own.ends_with('_'))
    };
    key == COMPOSE_PROJECT
        || NAMES.iter().filter_map(|name| key.strip_suffix(name)).filter(is_usual).any(is_local_server)
}

/// A name with no dot counts too, since that is how Compose names a service.
fn is_local(address: &str, all: &[Assignment]) -> bool {
    let address = if address.starts_with('$') { value_of(variable_in(address), all).unwrap_or("") } else { address };
    let host = address.split(':').next().unwrap_or_default();
    if address.starts_with('[') {
        return address.starts_with("[::1]");
    }
    !host.contains('.')
        || host.starts_with(['/', '%'])
        || host.starts_with("127.")
        || host.ends_with(".localhost")
        || ["0.0.0.0", "host.docker.internal"].contains(&host)
}

/// The first variable that the text names.
fn variable_in(text: &str) -> &str {
    let rest = text.split_once('$').map_or("", |(_, rest)| rest.trim_start_matches('{'));
    rest.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_').next().unwrap_or_default()
}

fn value_of<'a>(key: &str, all: &[Assignment<'a>]) -> Option<&'a str> {
    all.iter().rfind(|it| it.key == key).and_then(|it| str::from_utf8(it.value).ok())
}
