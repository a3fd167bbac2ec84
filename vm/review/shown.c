/*
 * A commit need not match the guest's files, which are all that a diff shows. So each version that
 * it would put on the host's branch must be one that the user could see, or one that a loose edit
 * in the diff replaces: `git diff` then shows what is between the two.
 */
#include <sodium.h>
#include <stdio.h>

#include "util/files.h"
#include "util/text.h"
#include "vm/review/host_git.h"
#include "vm/review/session.h"

/* The lists are sorted. */
struct evidence {
	struct strlist paths; /* that the commits change */
	struct strlist tracked, ignored;
	struct strlist shown; /* keys of what an apply since the last commit wrote */
	struct strlist written; /* the paths that this apply writes */
	struct strlist applied; /* keys of what any apply wrote */
};

static void auto_evidence_release(struct evidence *evidence)
{
	strlist_release(&evidence->paths);
	strlist_release(&evidence->tracked);
	strlist_release(&evidence->ignored);
	strlist_release(&evidence->shown);
	strlist_release(&evidence->written);
	strlist_release(&evidence->applied);
}

/* The same for two versions that git cannot tell apart. */
static char *key_of(const char *path, struct version version)
{
	char digest[2 * sizeof(version.digest) + 1];
	uint32_t mode = S_ISREG(version.mode) ? version.mode & S_IXUSR : S_IFLNK;

	sodium_bin2hex(digest, sizeof(digest), version.digest, sizeof(version.digest));
	return has_content(version.mode) ? xasprintf("%o %s %s", mode, digest, path)
					 : xasprintf("- %s", path);
}

static void add_version(const struct evidence *evidence, struct strlist *keys, const char *path,
			struct version version)
{
	if (strlist_contains_sorted(&evidence->paths, path))
		strlist_add_owned(keys, key_of(path, version));
}

static void add_changes(struct evidence *evidence, const struct changes *changes,
			const struct apply_options *options)
{
	for (size_t i = 0; i < changes->count; i++) {
		const struct change *change = &changes->items[i];

		if (change_is_pending(change) && !change_is_held(change, options))
			strlist_add(&evidence->written, change->path);
	}
}

/* A version from before the host's last commit may be just what that commit has replaced. */
static bool add_applies(struct evidence *evidence, const struct review *review, struct err *err)
{
	AUTO(journal_close) struct journal journal = JOURNAL_INIT;
	AUTO(strlist_release) struct strlist files = { 0 };
	const char *dir = review->folder.host_path;
	AUTO(free) char *committed = host_git_line(
		dir, STRINGS("rev-list", "-1", "--timestamp", "HEAD", "--"), &(struct err){ 0 });
	int64_t since = committed ? strtoll(committed, NULL, 10) : 0;

	if (!journal_open(&journal, vm_info(review->vm)->store->state, err) ||
	    !journal_list(&journal, &files, err))
		return false;
	for (size_t i = 0; i < files.count; i++) {
		AUTO(entry_release) struct entry entry = { 0 };

		if (!entry_load(&entry, files.items[i], &(struct err){ 0 }) ||
		    entry.origin.is_undo || !streq(entry.origin.folder, dir))
			continue;
		for (const struct step *step = entry.steps; step < entry.steps + entry.count;
		     step++) {
			if (step->skipped)
				continue;
			add_version(evidence, &evidence->applied, step->path, step->written);
			if (entry.origin.time > since)
				add_version(evidence, &evidence->shown, step->path, step->written);
		}
	}
	return true;
}

static bool is_on_host(struct folder *folder, const char *path, const char *key)
{
	struct version version = { 0 };
	struct host_stat st;

	if (!folder_stat(folder, path, &st, &(struct err){ 0 }) ||
	    (st.mode &&
	     !version_read(folder_parent(folder, path), path_name(path), &version, NULL, NULL)))
		return false;

	AUTO(free) char *found = key_of(path, version);

	return streq(found, key);
}

/* The line is diff-tree's ":MODE MODE ID ID STATUS". */
static bool was_shown(const struct evidence *evidence, struct folder *folder, const char *line,
		      const char *path)
{
	AUTO(buf_release) struct buf blob = { 0 };
	bool tracked = strlist_contains_sorted(&evidence->tracked, path);
	char mode_text[7], id[65];

	if (sscanf(line, "%*s %6s %*s %64s", mode_text, id) != 2 ||
	    (!tracked && strlist_contains_sorted(&evidence->ignored, path)))
		return false;
	if (strlist_contains_sorted(&evidence->written, path))
		return true;

	uint32_t mode = (uint32_t)strtoul(mode_text, NULL, 8);
	const struct git_call read = { STRINGS("cat-file", "blob", id),
				       .max_output = COMMITTED_FILE_MAX };

	if (mode &&
	    (!has_content(mode) || !host_git(folder->host_path, &read, &blob, &(struct err){ 0 })))
		return false;

	AUTO(free) char *key = key_of(path, version_of(mode, buf_str(&blob), blob.len));

	return strlist_contains_sorted(&evidence->shown, key) ||
	       ((tracked || !mode || strlist_contains_sorted(&evidence->applied, key)) &&
		is_on_host(folder, path, key));
}

static bool list(const struct review *review, const char *const *args, struct strlist *names,
		 struct err *err)
{
	return host_git_names(review->folder.host_path,
			      &(struct git_call){ args, .max_output = INVENTORY_MAX_BYTES }, names,
			      err);
}

bool review_check_shown(struct review *review, const struct apply_options *options, const char *to,
			const struct strlist *raw, struct err *err)
{
	AUTO(evidence_release) struct evidence evidence = { 0 };
	AUTO(buf_release) struct buf names = { 0 };

	for (size_t i = 1; i < raw->count; i += 2)
		strlist_add(&evidence.paths, raw->items[i]);
	strlist_sort_unique(&evidence.paths);
	add_changes(&evidence, &review->changes, options);
	if (!add_applies(&evidence, review, err) ||
	    !list(review, STRINGS("ls-files", "-z"), &evidence.tracked, err) ||
	    !list(review,
		  STRINGS("ls-files", "-z", "--cached", "--ignored", "--exclude-standard",
			  "--with-tree", to),
		  &evidence.ignored, err))
		return false;
	strlist_sort_unique(&evidence.written);
	strlist_sort_unique(&evidence.shown);
	strlist_sort_unique(&evidence.applied);
	for (size_t i = 1; i < raw->count; i += 2) {
		if (was_shown(&evidence, &review->folder, raw->items[i - 1], raw->items[i]))
			continue;
		buf_add_str(&names, names.len ? ", " : "");
		if (names.len + strlen(raw->items[i]) > sizeof(err->message) / 2 && names.len) {
			buf_add_str(&names, "and more");
			break;
		}
		text_add_one_line(&names, raw->items[i]);
	}
	return !names.len ||
	       err_set(err, ERR_CONFLICT, "the guest's commits have changes that no diff shows: %s",
		       names.data);
}
