//! One JVM, which never outlives the simulator.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

/// A line on stdin asks the JVM to stop. The end of stdin kills it, which also comes if the simulator is killed.
const SCRIPT: &str = r#"
exec 3<&0 >>log 2>&1
(
  commands=$2
  set -- java -Xms48m -Xmx256m -Xss512k -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData -cp "$1"
  eval "$commands"
) &
jvm=$!
(while read -r _ <&3; do kill "$jvm"; done; kill -s KILL "$jvm") &
watcher=$!
wait "$jvm"
kill "$watcher"
"#;

/// The JVM is killed when this is dropped.
pub struct Process {
    child: Child,
    directory: PathBuf,
    pub is_stopping: bool,
}

impl Process {
    /// Runs shell commands in the directory. In them, `"$@"` is `java` with the jars, and the last must `exec` it.
    pub fn start(
        jars: &Path,
        directory: PathBuf,
        commands: &'static str,
        environment: &[(&str, String)],
    ) -> io::Result<Self> {
        let mut command = Command::new("sh");
        command.args(["-c", SCRIPT, "sh"]).arg(jars.join("*")).arg(commands).current_dir(&directory).process_group(0);
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).envs(environment.to_vec());
        let child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { child, directory, is_stopping: false })
    }

    pub fn stop(&mut self) {
        if !std::mem::replace(&mut self.is_stopping, true) {
            let _ = self.child.stdin.as_mut().map(|input| input.write_all(b"\n"));
        }
    }

    pub fn has_ended(&mut self) -> bool {
        // `wait` would close stdin, and `try_wait` does not.
        !matches!(self.child.try_wait(), Ok(None))
    }

    pub fn last_words(&self) -> String {
        let log = std::fs::read_to_string(self.directory.join("log")).unwrap_or_default();
        log.lines().rfind(|line| !line.starts_with(char::is_whitespace)).unwrap_or_default().to_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}
