//! A stand-in for a benchmark instance, which runs its real user data.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
};

use sha2::{Digest, Sha256};
use spotlevel_config::Binary;

use crate::support::process::{finish, isolated, tool};

/// Serves `program` on loopback, at a URL that a shell would misread if it were not quoted.
pub fn serve(program: &str) -> Binary {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let path = "/spotlevel?a='$(false)'&b=[1]";
    let url = format!("http://{}{path}", listener.local_addr().unwrap());
    let sha256 = hex::encode(Sha256::digest(program));
    let program = program.to_owned();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let status = if request[0].contains(&format!(" {path} ")) { "200 OK" } else { "404 Not Found" };
            write!(stream, "HTTP/1.0 {status}\r\nContent-Length: {}\r\n\r\n{program}", program.len())
                .unwrap();
        }
    });
    Binary { url: url.try_into().unwrap(), sha256: sha256.try_into().unwrap() }
}

/// Gives the console output, having seen the script power off.
pub fn boot(user_data: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    // This folder is the whole PATH, so the real `poweroff` and `shutdown` cannot be found.
    symlink(tool("curl"), path("curl")).unwrap();
    for name in ["sha256sum", "cut", "mktemp", "chmod"] {
        let found = finish(isolated("sh").args(["-c", "command -v \"$0\"", name])).success();
        symlink(found.stdout.trim(), path(name)).unwrap();
    }
    for name in ["poweroff", "shutdown"] {
        write_program(&path(name), &format!("#!/bin/sh\necho {name} >>\"$TMPDIR/power\"\n"));
    }
    write_program(&path("sleep"), "#!/bin/sh\n");
    std::fs::write(path("user-data"), user_data).unwrap();

    let mut script = isolated("/bin/sh");
    script.arg(path("user-data")).env("PATH", folder.path()).env("TMPDIR", folder.path());
    finish(script.env("SPOTLEVEL_CONSOLE", path("console"))).success();
    assert_eq!(std::fs::read_to_string(path("power")).unwrap(), "shutdown\npoweroff\n");
    // As a serial line ends them.
    std::fs::read_to_string(path("console")).unwrap().replace('\n', "\r\n")
}

fn write_program(path: &Path, text: &str) {
    std::fs::write(path, text).unwrap();
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
}
