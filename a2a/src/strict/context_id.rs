//! One spelling for all context ids that an agent's database may take for the same.

use std::borrow::Cow;

const UUID_HYPHENS: [usize; 4] = [8, 13, 18, 23];

/// Drops case, hyphens, braces, spaces and `urn:uuid:`. A UUID comes out as agents usually write it.
pub fn normalize_context_id(id: &[u8]) -> Cow<'_, [u8]> {
    if is_usual_uuid(id) {
        return id.into();
    }
    let mut plain = id.to_ascii_lowercase();
    plain.retain(|byte| !matches!(byte, b'-' | b'{' | b'}' | ..=b' '));
    for prefix in ["urn:", "uuid:"] {
        plain.drain(..if plain.starts_with(prefix.as_bytes()) { prefix.len() } else { 0 });
    }
    if plain.len() == 32 && plain.iter().all(u8::is_ascii_hexdigit) {
        UUID_HYPHENS.into_iter().for_each(|at| plain.insert(at, b'-'));
    }
    // An empty id is none, so one that has nothing left keeps a hyphen.
    if plain.is_empty() && !id.is_empty() { b"-".into() } else { plain.into() }
}

fn is_usual_uuid(id: &[u8]) -> bool {
    // With no branch for each byte, which random digits would defeat.
    let is_digit = |byte: &u8| byte.is_ascii_digit() | (b'a'..=b'f').contains(byte);
    <&[u8; 36]>::try_from(id).is_ok_and(|id| {
        id.iter().map(is_digit).map(u8::from).sum::<u8>() == 32
            && UUID_HYPHENS.into_iter().all(|at| id[at] == b'-')
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_id_come_out_the_same() {
        let uuid = "6f9619ff-8b86-4011-b42d-00c04fc964ff";
        for (id, normal) in [
            (uuid, uuid),
            ("{6F9619FF-8B86-4011-B42D-00C04FC964FF}", uuid),
            ("6f9619ff8b864011b42d00c04fc964ff", uuid),
            ("6f96-19ff8b86-4011-b42d-00c04fc964ff", uuid),
            ("URN:uuid:6f9619ff-8b86-4011-b42d-00c04fc964ff", uuid),
            (" Chat-7\n", "chat7"),
            (" ", "-"),
            ("", ""),
        ] {
            assert_eq!(normalize_context_id(id.as_bytes()), normal.as_bytes(), "{id:?}");
        }
    }
}
