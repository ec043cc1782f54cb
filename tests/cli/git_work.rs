//! Git's everyday work, with the real tools.

use hedgerow_testkit::{Isolation, have};

use crate::home::Home;

const USER: &str =
    "git config --global user.name Dev; git config --global user.email dev@example.com
    git config --global init.defaultBranch main
    repo() { git init -q $1; git -C $1 commit -q --allow-empty -m first; }";
const CLONE: &str = "repo ~/seed; git -C ~/seed branch topic; git clone -q ~/seed .";

#[track_caller]
fn with_git(script: &str) {
    if have("git") {
        Home::on_both_back_ends(&format!("{USER}\n{script}"));
    }
}

#[test]
fn lfs_shows_changes_and_leaves_the_repository_alone() {
    if !have("git-lfs") {
        return;
    }
    with_git(
        r#"repo .; git lfs install; git lfs track '*.bin'; echo one >a.bin; echo same >b.bin
        git add -A; git commit -qm files; echo two >a.bin; touch b.bin
        before=$(find .git -type f | sort | xargs cksum)
        show='git status --porcelain; git diff; git lfs ls-files
            git cat-file --filters HEAD:b.bin'
        run sh -ec "$show" >~/confined 2>$said
        is "$(find .git -type f | sort | xargs cksum)" "$before"
        is "$(cat ~/confined)" "$(sh -ec "$show")"; grep ' M a.bin' ~/confined; is "$(cat $said)" ''
        run --git commit git commit -qam second; git lfs fsck"#,
    );
}

#[test]
fn gpg_signatures_are_verified_without_the_private_keys() {
    if !have("gpg") {
        return;
    }
    with_git(
        r#"trap 'gpgconf --kill all' EXIT
        gpg -q --batch --passphrase '' --quick-gen-key dev@example.com ed25519
        repo .; git commit -q --allow-empty -Sdev@example.com -m signed
        is "$(run git log --format=%G?)" "$(printf 'G\nN')"
        echo a | gpg --sign >/dev/null; fails run sh -c 'echo a | gpg --batch --sign'
        run --hide ~/.gnupg sh -c 'test -z "$GNUPGHOME"'"#,
    );
}

#[test]
fn ssh_signs_only_through_an_allowed_agent() {
    if !have("ssh-agent") {
        return;
    }
    with_git(
        r#"mkdir -m 700 ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/key
        echo "dev@example.com $(cat ~/.ssh/key.pub)" >~/.ssh/allowed_signers
        eval "$(ssh-agent -a ~/agent)"; trap 'kill $SSH_AGENT_PID' EXIT; ssh-add -q ~/.ssh/key
        repo .; git config --global gpg.format ssh
        git config --global gpg.ssh.allowedSignersFile '~/.ssh/allowed_signers'
        for key in ~/.ssh/key '~/.ssh/key.pub'; do
            git config --global user.signingKey "$key"
            fails run --git commit git commit -qS --allow-empty -m signed
            run --git commit --allow-socket ~/agent git commit -qS --allow-empty -m signed
            git verify-commit HEAD; run git verify-commit HEAD
        done
        git config gpg.ssh.allowedSignersFile ~/.ssh/key
        fails run --git commit cat ~/.ssh/key"#,
    );
}

#[test]
fn branches_are_tracked_pushed_renamed_and_deleted() {
    with_git(&format!(
        r#"{CLONE}
        run --git commit --write ~/seed/.git sh -ec 'git switch -q topic; git switch -qc mine
            git push -qu origin mine; git branch -m ours; git config pull.rebase true
            git branch -q --track spare origin/main; git branch -qD spare' 2>$said
        is "$(cat $said)" ''; is "$(git config pull.rebase)" true
        is "$(git rev-parse --abbrev-ref ours@{{u}} topic@{{u}} | xargs)" 'origin/mine origin/topic'
        fails git config branch.spare.remote; is "$(ls .git | grep config)" config
        git worktree add -q ~/tree; run -C ~/tree --git commit git branch -qu origin/main
        is "$(git config branch.tree.remote)" origin
        fails run git branch -u origin/main; grep -e '--git commit' $said"#
    ));
}

#[test]
fn keys_that_run_a_program_or_redirect_a_remote_stay_refused() {
    with_git(&format!(
        r#"{CLONE}; cp .git/config ~/before
        while read -r change; do
            fails run --git commit sh -c "$change" </dev/null; grep hedgerow: $said; cmp .git/config ~/before
            rm -f .git/config.lock; sh -c "$change"; rm -f .git/config; cp ~/before .git/config
        done <<'END'
        git config core.fsmonitor ./x
        git config include.path ../x
        git config alias.st !x
        git config url.https://example.com/.insteadOf /
        git config branch.main.remote https://example.com/a
        git remote set-url origin https://example.com/a
        git remote add other https://example.com/a
        echo '[user]' >>.git/config
        rm .git/config
        ln -s ../x link; mv link .git/config
END
        fails run --git commit git config core.pager x; grep 'core.pager names a program' $said
        fails run --git commit --protect .git/config git config user.name Other
        fails hedgerow run --git commit --unsupervised git config user.name Other
        run --git commit sh -c '! test -w .git/config'"#
    ));
}

#[test]
fn a_descriptor_on_the_vetted_file_does_not_reach_the_configuration() {
    with_git(
        r#"repo .
        run --git commit sh -ec 'cp .git/config new; exec 3>>new; mv -f new .git/config
            echo "[core] pager = x" >&3'
        fails git config core.pager"#,
    );
}

#[test]
fn a_first_repository_can_be_made_but_given_no_program() {
    with_git(
        r#"repo ~/seed; fails run git init -q
        run --git commit sh -ec 'git init -q; touch f; git add f; git commit -qm first
            git remote add origin ~/seed; git fetch -q' 2>$said
        is "$(cat $said)" ''; is "$(git log --format=%s)" first
        git init -q ~/bare; git -C ~/bare remote add origin ~/seed; cmp .git/config ~/bare/.git/config
        for change in 'git config core.pager x' 'touch .git/hooks/pre-commit'; do
            rm -rf .git; fails run --git commit sh -c "git init -q && $change"; test -d .git/objects
        done
        rm -rf .git; fails run --git commit sh -c 'echo gitdir: x >.git'
        git init -q; mkdir below; fails run -C below --git commit git init -q"#,
    );
}

#[test]
fn ssh_accepts_the_files_that_roots_settings_include() {
    if !have("ssh") {
        return;
    }
    if !Isolation::is_root() {
        // Only root can make another such file, but the main one is there for everyone.
        return Home::on_both_back_ends(
            "echo 'Include /etc/ssh/ssh_config' >config; run ssh -F config -G example.com",
        );
    }
    Isolation::PRIVATE_NETWORK.run(|| {
        // In this test's own mount namespace.
        Home::of_this_user().ok(
            "mount --make-rprivate /; mount -t tmpfs -o mode=755 tmpfs /etc/ssh
            cd /etc/ssh; umask 022; mkdir parts; echo 'Port 2222' >real; ln -s ../real parts/a.conf
            echo 'Include parts/*.conf' >ssh_config",
        );
        Home::on_both_back_ends("run ssh -G example.com | grep -x 'port 2222'");
    });
}
