//! Saves the files of an answer. An agent chooses their names, so none may lead elsewhere, hide
//! itself or replace a file.

use std::{
    fs::{self, File},
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use kynomesh_a2a::client::{Event, FilePart, Part};
use kynomesh_client::Answer;

use super::printer::note;

const MAX_STEM_CHARACTERS: usize = 50;
const MAX_EXTENSION_CHARACTERS: usize = 10;
/// Protobuf's JSON allows either alphabet, with or without padding.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// Gathers the files of one answer.
pub(crate) struct OutputDir {
    path: PathBuf,
    answer: Answer,
    /// What earlier answers of the same task have had, which its whole task repeats.
    saved: Vec<FilePart>,
}

impl OutputDir {
    /// It is made now, so that no answer is lost for lack of it.
    pub(crate) fn create(path: PathBuf) -> Result<Self> {
        fs::create_dir_all(&path).with_context(|| format!("cannot make {}", path.display()))?;
        Ok(Self { path, answer: Answer::default(), saved: vec![] })
    }

    pub(crate) fn add(&mut self, event: Event) {
        self.answer.add(event);
    }

    /// A file that is given by its URL is not fetched.
    pub(crate) fn save(&mut self) -> Result<()> {
        for part in std::mem::take(&mut self.answer).parts() {
            if let Part::File(file) = part
                && file.url.is_empty()
                && !self.saved.contains(&file)
            {
                let path = write_new(&self.path, &file);
                let path = path.with_context(|| format!("cannot save the file {:?}", file.name))?;
                note(&format!("saved {}", path.display()))?;
                self.saved.push(file);
            }
        }
        Ok(())
    }
}

fn write_new(directory: &Path, file: &FilePart) -> Result<PathBuf> {
    let bytes = BASE64.decode(file.base64.replace('-', "+").replace('_', "/"))?;
    let ((stem, extension), mut number) = (safe_name(file), 1);
    loop {
        let suffix = if number == 1 { String::new() } else { format!("-{number}") };
        let path = directory.join(format!("{stem}{suffix}{extension}"));
        match File::create_new(&path) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => number += 1,
            made => return Ok(made?.write_all(&bytes).map(|()| path)?),
        }
    }
}

/// The stem, and the extension with its dot.
fn safe_name(file: &FilePart) -> (String, String) {
    let name = file.name.rsplit(['/', '\\']).next().unwrap_or_default();
    let name = name.replace(|c: char| !c.is_alphanumeric() && !".-".contains(c), "_");
    let name = name.trim_start_matches(['.', '-']);
    let by_type = || match &*file.media_type {
        "text/plain" => Some("txt"),
        "application/octet-stream" => None,
        other => mime_guess::get_mime_extensions_str(other)?.first().copied(),
    };
    let (stem, extension) = match name.rsplit_once('.') {
        Some((stem, extension)) => (stem, Some(extension).filter(|it| !it.is_empty())),
        None if name.is_empty() => ("file", by_type()),
        None => (name, None),
    };
    let extension = extension.map(|it| format!(".{it:.MAX_EXTENSION_CHARACTERS$}"));
    (format!("{stem:.MAX_STEM_CHARACTERS$}"), extension.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_stays_in_its_folder_and_replaces_nothing() {
        let (folder, long) = (tempfile::tempdir().unwrap(), "é".repeat(300) + ".txt");
        std::os::unix::fs::symlink(folder.path().join("target"), folder.path().join("link"))
            .unwrap();
        for (name, media_type, expected) in [
            ("report.pdf", "", "report.pdf"),
            ("../../etc/report.pdf", "", "report-2.pdf"),
            ("C:\\Users\\.bashrc", "", "bashrc"),
            ("..", "image/png", "file.png"),
            ("-rf $(x)\n\u{1b}\u{202e}.sh", "", "rf___x____.sh"),
            ("link", "", "link-2"),
            (&long, "", &("é".repeat(50) + ".txt")),
        ] {
            let (name, media_type) = (name.to_owned(), media_type.to_owned());
            let file = FilePart { name, media_type, url: String::new(), base64: "-_8".into() };
            assert_eq!(write_new(folder.path(), &file).unwrap(), folder.path().join(expected));
            assert_eq!(fs::read(folder.path().join(expected)).unwrap(), [0xfb, 0xff]);
        }
    }
}
