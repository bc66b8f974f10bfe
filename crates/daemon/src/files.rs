//! Reads text as editors save it, and writes files whole or not at all.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

/// Reads `path` as text, and refuses it past `limit_bytes`.
pub fn read_text(path: &Path, limit_bytes: u64) -> Result<String> {
    as_text(&read_bytes(path, limit_bytes)?).with_context(|| not_text(path))
}

/// Reads a file that only jetgov writes. A missing one is empty, and one that is no text or too
/// large gives None.
pub fn read_own(path: &Path, limit_bytes: u64) -> Result<Option<String>> {
    match fs::metadata(path) {
        Err(_) => Ok(Some(String::new())),
        Ok(file) if file.len() > limit_bytes => Ok(None),
        Ok(_) => Ok(as_text(&read_bytes(path, limit_bytes)?)),
    }
}

/// Moves a damaged file out of the way, and says so. An earlier one is kept too.
pub fn set_aside(path: &Path) -> Result<()> {
    let name = path.display();
    let places = (1..).map(|count| match count {
        1 => format!("{name}.damaged"),
        _ => format!("{name}.damaged-{count}"),
    });
    let place = places.into_iter().find(|place| !Path::new(place).exists()).unwrap_or_default();
    fs::rename(path, &place).with_context(|| format!("{name} is damaged; move it away"))?;
    log::warn!("{name} was damaged; it is set aside as {place}, and a new one begins");
    Ok(())
}

pub fn not_text(path: &Path) -> String {
    let name = path.display();
    format!(
        "{name} is not a text file, or is UTF-16 without a byte order mark; save it as UTF-8 text \
         (from a spreadsheet, as CSV)"
    )
}

pub fn cannot_read(path: &Path) -> String {
    format!("cannot read {}; check the path and its permissions", path.display())
}

fn read_bytes(path: &Path, limit_bytes: u64) -> Result<Vec<u8>> {
    let name = path.display();
    let cannot_read = || cannot_read(path);
    let file = File::open(path).with_context(cannot_read)?;
    let stated_size = file.metadata().map_or(0, |metadata| metadata.len());
    let mut bytes = Vec::new();
    if stated_size <= limit_bytes {
        file.take(limit_bytes + 1).read_to_end(&mut bytes).with_context(cannot_read)?;
    }
    if stated_size.max(bytes.len() as u64) > limit_bytes {
        bail!(
            "{name} is larger than the limit of {} KiB; check that it is the right file",
            limit_bytes >> 10
        );
    }
    Ok(bytes)
}

const TOML_LIMIT_BYTES: u64 = 1 << 20;

/// A config or plan. An error shows the line, the column and what was expected there.
pub fn read_toml<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    let parsed = parse_toml(&read_text(path, TOML_LIMIT_BYTES)?);
    parsed.map_err(|error| anyhow::anyhow!("{}: {}", path.display(), error.to_string().trim_end()))
}

/// Each line that makes sense by itself, for a file with a mistake in it.
pub fn read_toml_lines<T: serde::de::DeserializeOwned>(path: &Path) -> Vec<T> {
    let text = read_text(path, TOML_LIMIT_BYTES).unwrap_or_default();
    text.split(['\n', '\r']).filter_map(|line| parse_toml(line).ok()).collect()
}

fn parse_toml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, toml::de::Error> {
    // Word processors and chat programs curl quotes and glue spaces.
    let straight = || {
        text.replace(['“', '”'], "\"")
            .replace('\u{a0}', " ")
            .replace("\r\n", "\n")
            .replace('\r', "\n")
    };
    toml::from_str(text).or_else(|_| toml::from_str(&straight()))
}

/// What a file's bytes show of its encoding. This is the only place where jetgov decodes text.
#[derive(Clone, Copy)]
pub struct Decoder(&'static Encoding);

impl Decoder {
    /// For a file that a program wrote as UTF-8, and that a power cut may have torn.
    pub const UTF_8: Self = Self(encoding_rs::UTF_8);

    /// `sample` is the start of a file, or all of it if `is_whole`.
    pub fn detect(sample: &[u8], is_whole: bool) -> Self {
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(sample, is_whole);
        // Of the old code pages only one is supported. Left free, the detector takes `µs` for Chinese.
        let is_utf_8 = detector.guess(None, Utf8Detection::Allow) == encoding_rs::UTF_8;
        if is_utf_8 { Self::UTF_8 } else { Self(encoding_rs::WINDOWS_1252) }
    }

    /// Reads `bytes` as UTF-8. A byte order mark outranks what was detected.
    pub fn reader<R: Read>(self, bytes: R) -> impl Read + use<R> {
        DecodeReaderBytesBuilder::new().encoding(Some(self.0)).bom_override(true).build(bytes)
    }

    /// Gives the text, and whether any bytes were malformed.
    pub fn decode(self, bytes: &[u8]) -> (Cow<'_, str>, bool) {
        let (text, _, is_malformed) = self.0.decode(bytes);
        (text, is_malformed)
    }
}

/// Gives None for a damaged or binary file, and for UTF-16 without its byte order mark.
pub fn as_text(bytes: &[u8]) -> Option<String> {
    let (text, is_malformed) = Decoder::detect(bytes, true).decode(bytes);
    (!is_malformed && !text.contains('\0')).then(|| text.into_owned())
}

/// Replaces `path` by way of a temporary file, so that a crash leaves the old contents or the new.
pub fn write_whole(path: &Path, contents: &[u8]) -> Result<()> {
    write_streamed(path, contents)
}

/// As [`write_whole`], for contents that are too large to hold.
pub fn write_streamed(path: &Path, contents: impl Read) -> Result<()> {
    replace(path, contents, true).with_context(|| cannot_write(path))
}

/// As [`write_whole`], without waiting for the disk: for files that a reboot makes void.
pub fn write_volatile(path: &Path, contents: &[u8]) -> Result<()> {
    replace(path, contents, false).with_context(|| cannot_write(path))
}

/// As [`write_volatile`], for a file that other users' programs read, whatever the umask.
pub fn publish(path: &Path, contents: &[u8]) -> Result<()> {
    write_volatile(path, contents)?;
    // Each later version inherits the mode before it gets the name.
    #[cfg(unix)]
    if let Some(file) = fs::metadata(path).ok().filter(fs::Metadata::is_file) {
        use std::os::unix::fs::PermissionsExt;
        let readable = fs::Permissions::from_mode(file.permissions().mode() | 0o044);
        fs::set_permissions(path, readable).with_context(|| cannot_write(path))?;
    }
    Ok(())
}

fn cannot_write(path: &Path) -> String {
    let name = path.display();
    format!("cannot write {name}; check that its folder exists, is writable and has space")
}

fn replace(path: &Path, mut contents: impl Read, sync: bool) -> std::io::Result<()> {
    let old = fs::metadata(path).ok();
    // A device or a pipe, such as /dev/stdout, must not be renamed over.
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return std::io::copy(&mut contents, &mut File::create(path)?).map(drop);
    }
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty());
    let mut temporary = tempfile::Builder::new()
        .prefix(".jetgov-")
        .make_in(folder.unwrap_or(Path::new(".")), |path| File::create_new(path))?;
    if let Some(old) = old {
        // Under sudo the file stays its owner's. Only root can give it away, hence no error.
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            let _ = fchown(temporary.as_file(), Some(old.uid()), Some(old.gid()));
        }
        temporary.as_file().set_permissions(old.permissions())?;
    }
    std::io::copy(&mut contents, &mut temporary)?;
    if sync {
        temporary.as_file().sync_all()?;
    }
    temporary.persist(target)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_common_encoding_gives_the_same_text() {
        for text in [
            "aé",
            "t,°C\n",
            "µs,×",
            "µs",
            "time (µs),power (µW)",
            "Größe;naïve café",
            "“x” – 5 €",
            "Ø±½,ñ",
        ] {
            let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
            let marked = format!("\u{feff}{text}");
            let high = |c: char| match c {
                '“' => 0x93,
                '”' => 0x94,
                '–' => 0x96,
                '€' => 0x80,
                _ => c as u8,
            };
            let windows_1252 = Vec::from_iter(text.chars().map(high).chain(*b"\n"));
            assert_eq!(as_text(&windows_1252), Some(format!("{text}\n")));
            for bytes in [text.as_bytes(), marked.as_bytes(), &utf16(&marked)] {
                assert_eq!(as_text(bytes).as_deref(), Some(text));
            }
            assert_eq!(as_text(&utf16(text)), None);
        }
        assert_eq!(as_text(b"a\xe9").as_deref(), Some("aé"));
        assert_eq!(as_text(b"\xef\xbb\xbfr\xfcck"), None);
        assert_eq!(as_text(b"PK\x03\x04\0\0"), None);
    }

    #[test]
    fn a_file_is_replaced_whole_and_refused_past_its_limit() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        write_whole(&path, b"a longer text").unwrap();
        write_whole(&path, b"short").unwrap();
        assert_eq!(read_text(&path, 5).unwrap(), "short");
        assert!(read_text(&path, 4).is_err());
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
