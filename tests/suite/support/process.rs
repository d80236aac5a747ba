//! Running the built binary and outside tools, cut off from any real account or cluster.

use std::{
    fs::File,
    io::{Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    time::{Duration, Instant},
};

/// Nothing listens here, so a call that a test did not expect fails at once.
const NO_ENDPOINT: &str = "http://127.0.0.1:1";

/// The value at run time wins, so that a test program still works after it has been moved.
fn from_cargo(variable: &str, at_build_time: &str) -> PathBuf {
    std::env::var_os(variable).map_or_else(|| at_build_time.into(), PathBuf::from)
}

pub fn project_path(relative: &str) -> PathBuf {
    from_cargo("CARGO_MANIFEST_DIR", env!("CARGO_MANIFEST_DIR")).join(relative)
}

pub fn input(name: &str) -> PathBuf {
    project_path("tests/inputs").join(name)
}

/// A command with an empty environment but for dummy AWS settings. Set `AWS_ENDPOINT_URL` to a test's own server.
pub fn isolated(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().stdin(Stdio::null()).envs([
        ("PATH", std::env::var("PATH").unwrap_or_default().as_str()),
        ("HOME", "/nonexistent"),
        ("KUBECONFIG", "/nonexistent"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_ACCESS_KEY_ID", "test"),
        ("AWS_SECRET_ACCESS_KEY", "test"),
        ("AWS_ENDPOINT_URL", NO_ENDPOINT),
    ]);
    command
}

pub fn spotlevel() -> Command {
    let mut command = isolated(from_cargo("CARGO_BIN_EXE_spotlevel", env!("CARGO_BIN_EXE_spotlevel")));
    // A tool run as root may create `/nonexistent`, and tests would share what they remember there. This is no home.
    command.env("HOME", "nonexistent");
    command
}

/// A program from `tests/install-tools.sh`. A missing one fails the test.
pub fn tool(name: &str) -> PathBuf {
    let root =
        std::env::var_os("SPOTLEVEL_TOOLS").map_or_else(|| project_path("target/tools"), PathBuf::from);
    let path = root.join("bin").join(name);
    assert!(path.exists(), "{} is missing; run tests/install-tools.sh", path.display());
    path
}

/// A path under the folder of outside files that `SPOTLEVEL_TEST_DATA` names. A missing one fails the test.
pub fn outside_data(relative: &str) -> PathBuf {
    let root =
        std::env::var_os("SPOTLEVEL_TEST_DATA").expect("set SPOTLEVEL_TEST_DATA; see docs/contributing.md");
    let path = Path::new(&root).join(relative);
    assert!(path.exists(), "{} is missing", path.display());
    path
}

pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn success(self) -> Self {
        assert_eq!(self.code, Some(0), "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.success().stdout).expect("stdout is JSON")
    }
}

pub fn finish(command: &mut Command) -> Finished {
    let output = command.output().expect("the program starts");
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Finished { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// A background process, killed when dropped. Its output is shown if the test fails.
pub struct Running {
    child: Child,
    log: tempfile::NamedTempFile,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        let sink = || File::options().append(true).open(log.path()).unwrap();
        let child = command.stdout(sink()).stderr(sink()).spawn().expect("the program starts");
        Self { child, log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn output(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap()).into_owned()
    }

    pub fn sigkill(&mut self) {
        let _already_gone = self.child.kill();
        self.child.wait().unwrap();
    }

    pub fn sigterm(&mut self) -> ExitStatus {
        finish(Command::new("sh").args(["-c", "kill -TERM \"$0\"", &self.id().to_string()])).success();
        eventually("the process to end", || self.child.try_wait().unwrap())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.sigkill();
        if std::thread::panicking() {
            let output = self.output();
            let lines: Vec<_> = output.lines().collect();
            eprintln!(
                "--- process {} ---\n{}",
                self.id(),
                lines[lines.len().saturating_sub(60)..].join("\n")
            );
        }
    }
}

pub fn free_address() -> SocketAddr {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap()
}

/// Polls until `check` gives a value. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(180);
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(200));
    }
}

/// The body of a 200 response.
pub fn http_get(address: SocketAddr, path: &str) -> Option<String> {
    let mut stream = TcpStream::connect(address).ok()?;
    stream.set_read_timeout(Some(Duration::from_secs(30))).ok()?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes()).ok()?;
    let mut response = String::new();
    stream.read_to_string(&mut response).ok()?;
    let (head, body) = response.split_once("\r\n\r\n")?;
    (head.split(' ').nth(1) == Some("200")).then(|| body.to_owned())
}
