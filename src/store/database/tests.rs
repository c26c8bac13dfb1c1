use futures_util::future::join_all;

use super::{migrate::MIGRATIONS, testing::on_both, *};

on_both!(
    processes_that_start_together_migrate_once,
    a_later_migration_keeps_the_data_and_an_earlier_release_then_refuses,
    a_migration_that_fails_changes_nothing,
);

async fn numbers(database: &Database, sql: &str) -> Result<Vec<u64>, DatabaseError> {
    database.connect().await?.all(sql, [], Row::count).await
}

async fn upgrade(database: &Database, later: &[&str]) -> Result<(), DatabaseError> {
    migrate::run(&mut database.connect().await?, &[MIGRATIONS, later].concat()).await
}

async fn processes_that_start_together_migrate_once(database: Database) {
    let processes: Vec<_> = (0..6).map(|_| database.separate()).collect();
    for result in join_all(processes.iter().map(Database::check)).await {
        result.unwrap();
    }
    let versions = numbers(&database, "SELECT version FROM schema_versions ORDER BY 1").await;
    assert_eq!(versions.unwrap(), (1..=MIGRATIONS.len() as u64).collect::<Vec<_>>());
}

async fn a_later_migration_keeps_the_data_and_an_earlier_release_then_refuses(database: Database) {
    database.connect().await.unwrap().script("INSERT INTO losses VALUES (1, 2)").await.unwrap();
    upgrade(&database, &["ALTER TABLE losses ADD COLUMN more BIGINT DEFAULT 40"]).await.unwrap();
    assert_eq!(numbers(&database, "SELECT lost + more FROM losses").await.unwrap(), [42]);

    let error = database.separate().check().await.unwrap_err();
    assert!(matches!(error, DatabaseError::NewerSchema { found, known } if found == known + 1));
    assert!(error.to_string().contains("upgrade shift-router"));
}

async fn a_migration_that_fails_changes_nothing(database: Database) {
    upgrade(&database, &["CREATE TABLE half (n BIGINT)", "NOT SQL"]).await.unwrap_err();
    database.separate().check().await.unwrap();
    numbers(&database, "SELECT n FROM half").await.unwrap_err();
}

#[cfg(unix)]
#[tokio::test]
async fn only_the_owner_can_read_the_file_and_its_log() {
    use std::os::unix::fs::PermissionsExt;
    let (folder, database) = testing::sqlite();
    database.check().await.unwrap();
    for name in ["ledger.db", "ledger.db-wal"] {
        let mode = folder.path().join(name).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600, "{name}");
    }
}

#[test]
fn only_a_postgres_url_is_taken_and_its_password_is_never_shown() {
    for url in ["mysql://user:hunter2@host/db", "hunter2", ""] {
        let error = Database::new(Path::new("data"), Some(url)).err().unwrap();
        assert!(!error.to_string().contains("hunter2"));
    }
    let database = Database::new(Path::new("data"), Some("postgresql://u:hunter2@localhost:1/db"));
    assert_eq!(database.unwrap().place(), "postgres://localhost:1/db");
}
