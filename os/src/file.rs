//! Reads the text files that people write, and replaces files that another process may be reading.

use std::{
    fs::{File, Permissions},
    io::{self, Read, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use tempfile::NamedTempFile;

/// The limit for a PEM file. A bundle of all public authorities takes a quarter of it.
pub const MAX_PEM_KIB: u64 = 1024;

/// Reads UTF-8, or UTF-16 with a byte-order mark. Bad UTF-8 is an error, and so is a longer text.
pub fn read_text(path: &Path, max_kib: u64) -> io::Result<String> {
    let file = File::open(path)?;
    let decoder = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let text = io::read_to_string(decoder.take(max_kib * 1024 + 1))?;
    if text.len() as u64 > max_kib * 1024 {
        return Err(io::Error::other(format!("it is over the limit of {max_kib} KiB")));
    }
    Ok(text)
}

/// Replaces a file atomically. The new file is readable by every user.
pub fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(contents)?;
    file.as_file().set_permissions(Permissions::from_mode(0o644))?;
    file.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<String, String> {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(file.path(), bytes).unwrap();
        read_text(file.path(), 1).map_err(|error| error.to_string())
    }

    #[test]
    fn text_is_read_as_editors_save_it_and_never_guessed_at() {
        for saved in
            [&b"\xc3\xa9"[..], b"\xef\xbb\xbf\xc3\xa9", b"\xff\xfe\xe9\0", b"\xfe\xff\0\xe9"]
        {
            assert_eq!(read(saved).as_deref(), Ok("é"));
        }
        assert!(read(b"caf\xe9").unwrap_err().contains("UTF-8"));
        assert!(read(&[b'a'; 1024]).is_ok());
        assert_eq!(read(&[b'a'; 1025]).unwrap_err(), "it is over the limit of 1 KiB");
    }
}
