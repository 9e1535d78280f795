//! Answers the harness: one JSON request a line in, one JSON answer a line out.

use roneo_benches::server::Server;

fn main() -> anyhow::Result<()> {
    let mut server = Server::default();
    for line in std::io::stdin().lines() {
        println!("{}", server.answer(serde_json::from_str(&line?)?)?);
    }
    Ok(())
}
