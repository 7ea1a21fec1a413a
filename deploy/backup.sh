#!/bin/sh
# Back up a campaign, also while it is in use, and print the backup's path.
set -eu
if [ $# -ne 2 ]; then
    echo "Usage: $0 CAMPAIGN FOLDER_FOR_BACKUPS" >&2
    exit 2
elif [ ! -f "$1/log.sqlite" ]; then
    echo "$1 has no log.sqlite. Name a campaign's folder." >&2
    exit 2
fi
mkdir -p "$2"
scratch=$(mktemp -d "$2/.partial-XXXXXX")
trap 'rm -rf "$scratch"' EXIT

# The log goes first: every file that it mentions is already there, and never changes.
python3 - "$1/log.sqlite" "$scratch/log.sqlite" <<'PYTHON'
import sqlite3, sys
copy = sqlite3.connect(sys.argv[2])
try:
    sqlite3.connect(sys.argv[1], timeout=30).backup(copy)
    (entries,) = copy.execute("SELECT count(*) FROM entries").fetchone()
    (verdict,) = copy.execute("PRAGMA integrity_check").fetchone()
    fault = verdict if verdict != "ok" else None if entries else "it has no entries"
except sqlite3.Error as error:
    fault = error
if fault:
    sys.exit(f"{sys.argv[1]} is empty or damaged ({fault}). No backup was made: keep the last.")
PYTHON
tar -cf "$scratch/backup.tar" -C "$scratch" log.sqlite
# Status 1 means that a folder gained a newer file while it was read.
tar -rf "$scratch/backup.tar" -C "$1" --exclude='log.sqlite*' --exclude='.partial-*' . || [ $? -eq 1 ]

target="$2/$(basename "$1")-$(date -u +%Y%m%dT%H%M%SZ).tar"
sync "$scratch/backup.tar"
mv "$scratch/backup.tar" "$target"
echo "$target"
