//! Keeps whose each task is in the `.owners` file, so that it outlasts a restart of the broker.
//!
//! It has 16 bytes that name the format, the 16 bytes of the hash's key, and then 16 bytes for each
//! record: the id and the caller, little-endian. It holds no id and no name, only their hashes.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
};

use tempfile::NamedTempFile;

use super::caller_table::Record;

const FORMAT: [u8; 16] = *b"kynomesh-owners1";
const RECORDS_IN_A_WRITE: usize = 4096;

pub(super) struct CallersFile {
    pub(super) path: PathBuf,
    pub(super) hash_key: [u8; 16],
    /// Absent after an error, when the file may end in half a record.
    appending: Option<File>,
}

impl CallersFile {
    /// Makes the file if there is none. Half a record at its end, as a crash may leave, is dropped.
    pub(super) fn open(path: PathBuf) -> io::Result<(Self, Vec<Record>)> {
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            bytes => bytes?,
        };
        let (mut hash_key, mut records) = ([0; 16], Vec::new());
        match bytes.as_chunks().0 {
            [FORMAT, key, rest @ ..] => {
                (hash_key, records) = (*key, rest.iter().map(read_record).collect())
            }
            _ if bytes.is_empty() => {
                aws_lc_rs::rand::fill(&mut hash_key).map_err(io::Error::other)?
            }
            _ => return Err(io::Error::other("it is some other file, or of a later release")),
        }
        let mut this = Self { path, hash_key, appending: None };
        this.replace(&records)?;
        Ok((this, records))
    }

    /// Saves `records`, of which it has the first `saved` already.
    pub(super) fn save(&mut self, records: &[Record], saved: usize) -> io::Result<()> {
        let Some(mut file) = self.appending.take() else { return self.replace(records) };
        write_records(&mut file, &records[saved..])?;
        self.appending = Some(file);
        Ok(())
    }

    /// Only the broker's own user can read the new file.
    pub(super) fn replace(&mut self, records: &[Record]) -> io::Result<()> {
        self.appending = None;
        let mut file = NamedTempFile::new_in(self.path.parent().unwrap_or(&self.path))?;
        file.write_all([FORMAT, self.hash_key].as_flattened())?;
        write_records(file.as_file_mut(), records)?;
        self.appending = Some(file.persist(&self.path)?);
        Ok(())
    }
}

fn read_record(bytes: &[u8; 16]) -> Record {
    let both = u128::from_le_bytes(*bytes);
    Record { id: both as u64, caller: (both >> 64) as u64 }
}

fn write_records(file: &mut File, records: &[Record]) -> io::Result<()> {
    let to_bytes = |it: &Record| (u128::from(it.caller) << 64 | u128::from(it.id)).to_le_bytes();
    records.chunks(RECORDS_IN_A_WRITE).try_for_each(|records| {
        file.write_all(records.iter().map(to_bytes).collect::<Vec<_>>().as_flattened())
    })
}
