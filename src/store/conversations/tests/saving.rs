use std::fs;

use super::{super::journal::FILE_NAME, *};

#[tokio::test]
async fn state_survives_a_restart_and_the_file_holds_no_text() {
    let folder = tempfile::tempdir().unwrap();
    let store = Conversations::open(folder.path(), None);
    let first = ask(&["canary in the prompt"]).to(&store).await;
    store.flush().await;
    upgrade(&first);
    store.remember_response(&first.handle, "resp_1", origin()).await;
    store.flush().await;

    let store = Conversations::open(folder.path(), None);
    let next = ask(&["canary in the prompt"]).after_call("a").to(&store).await;
    assert!(is_upgraded(&next) && next.handle.id() == first.handle.id());
    assert_eq!(store.origin_of("resp_1").await, Some(("key".into(), origin())));
    let path = folder.path().join(FILE_NAME);
    assert!(!fs::read_to_string(&path).unwrap().contains("canary"));
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&fs::metadata(path).unwrap()) & 0o777, 0o600);
}

#[tokio::test]
async fn a_torn_line_loses_only_itself_and_old_records_are_dropped() {
    let folder = tempfile::tempdir().unwrap();
    let (store, path) = (Conversations::open(folder.path(), None), folder.path().join(FILE_NAME));
    upgrade(&ask(&["kept"]).to(&store).await);
    Ask { now: Timestamp(1), ..ask(&["old"]) }.to(&store).await;
    store.flush().await;
    fs::write(&path, fs::read_to_string(&path).unwrap() + "\n[{\"id\":").unwrap();
    let store = Conversations::open(folder.path(), None);
    assert_eq!(store.recent(None, 9).len(), 1);
    assert!(is_upgraded(&ask(&["kept"]).to(&store).await));
}

#[tokio::test]
async fn an_unusable_folder_fails_nothing_and_saving_resumes() {
    let folder = tempfile::tempdir().unwrap();
    let data_dir = folder.path().join("data");
    fs::write(&data_dir, "a file in the way").unwrap();
    let store = Conversations::open(&data_dir, None);
    upgrade(&ask(&["hi"]).to(&store).await);
    store.flush().await;
    fs::remove_file(&data_dir).unwrap();
    store.flush().await;
    assert!(is_upgraded(&ask(&["hi"]).to(&Conversations::open(&data_dir, None)).await));
}

#[tokio::test]
async fn routers_that_share_a_folder_keep_each_others_conversations() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Conversations::open(folder.path(), None);
    let (first, second) = (open(), open());
    let earlier = Timestamp(Timestamp::now().0 - 1000);
    Ask { now: earlier, ..ask(&["known to both"]) }.to(&first).await;
    upgrade(&ask(&["of the first"]).to(&first).await);
    first.flush().await;
    // It found no file when it opened, so its first save is a rewrite.
    upgrade(&ask(&["of the second"]).to(&second).await);
    second.flush().await;

    let path = folder.path().join(FILE_NAME);
    fs::write(&path, fs::read_to_string(&path).unwrap() + "\ndamage, so that the third rewrites")
        .unwrap();
    let third = open();
    upgrade(&ask(&["known to both"]).to(&first).await);
    first.flush().await;
    upgrade(&ask(&["of the third"]).to(&third).await);
    third.flush().await;
    assert!(!fs::read_to_string(&path).unwrap().contains("damage"));

    let last = open();
    for text in ["known to both", "of the first", "of the second", "of the third"] {
        assert!(is_upgraded(&ask(&[text]).to(&last).await), "{text}");
    }
}
