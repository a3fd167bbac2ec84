/* The guest's commits reach the host as a bundle, which is data only, and never as files of .git.
 */
#include "util/child.h"
#include "util/files.h"
#include "util/os.h"
#include "util/text.h"
#include "vm/review/host_git.h"
#include "vm/review/session.h"

#define BUNDLE_HEADER_MAX (4 * MIB)
#define HEAD_OUTPUT_MAX (64 * KIB)
#define OBJECT_ID_MAX 64

/* $1 has the guest's view and the host's folder, and $2 is the git directory in both. */
static const char bundle_script[] =
	"set -e; git() { command git -c 'safe.directory=*' \"$@\"; }\n"
	"known=$(git --git-dir=\"$1/" COW_LOWER "$2\" for-each-ref --format='^%(objectname)'"
	" 2>/dev/null) || :\n"
	"export GIT_DIR=\"$1/" COW_VIEW "$2\"\n"
	"set -- --ignore-missing --branches --tags '--glob=refs/stas[h]' HEAD --stdin\n"
	"new=$(echo \"$known\" | git rev-list -1 \"$@\")\n"
	"stashes=$(git rev-list --walk-reflogs refs/stash -- 2>/dev/null) || :\n"
	"[ -z \"$new\" ] || echo \"$known\" | git bundle create - \"$@\" $stashes\n";

/* Status 1 only says that the branch has no commit. */
static const char head_script[] = "git -c 'safe.directory=*' --git-dir=\"$1/" COW_VIEW "$2\""
				  " rev-parse --quiet --verify HEAD || [ $? = 1 ]\n";

static bool run_script(const struct review *review, const char *script, uint64_t max_output, int fd,
		       struct err *err)
{
	bool is_outside = review->own_git_dir && !review_has_inner_objects(review);
	AUTO(free) char *dir = xasprintf(COW_RUN_DIR "/%s%s", review->folder.key,
					 is_outside ? COW_GIT_SUFFIX : "");
	const char *const *argv = STRINGS("/bin/sh", "-c", script, "sh", dir,
					  is_outside ? review->own_git_dir : "/.git");

	return review_run_into(
		review, (struct process_spec){ .argv = argv, .cwd = "/", .max_output = max_output },
		fd, err);
}

bool review_write_bundle(const struct review *review, int fd, struct err *err)
{
	return run_script(review, bundle_script, REVIEW_MAX_BYTES, fd, err) ||
	       err_wrap(err, "cannot bundle the guest's commits");
}

char *review_guest_head(const struct review *review, struct err *err)
{
	AUTO(close) int fd = os_memory_file();
	char id[OBJECT_ID_MAX + 1] = "";

	if (fd < 0)
		err_sys(err, errno, "cannot create a file");
	else if (run_script(review, head_script, HEAD_OUTPUT_MAX, fd, err) &&
		 (pread(fd, id, OBJECT_ID_MAX, 0) >= 0 || err_sys(err, errno, "cannot read it")))
		return xstrndup(id, strspn(id, "0123456789abcdef"));
	err_wrap(err, "cannot find the guest's HEAD");
	err_hint(err, "the folder must be the top of a repository, and the guest needs git");
	return NULL;
}

/* Older versions of git check no object that they fetch from a bundle, so that is done first. */
static bool check_objects(const char *repository, int bundle, struct err *err)
{
	AUTO(free) char *header = xmalloc(BUNDLE_HEADER_MAX);
	ssize_t len = pread(bundle, header, BUNDLE_HEADER_MAX, 0);
	const char *end = len > 0 ? memmem(header, (size_t)len, "\n\n", 2) : NULL;
	const int fds[] = { bundle, -1, -1 };
	const struct child_spec spec = {
		.argv = STRINGS("git", "-C", repository, "index-pack", "--strict", "--fix-thin",
				"--stdin"),
		.fds = fds,
		.fd_count = ARRAY_SIZE(fds),
	};

	if (end)
		lseek(bundle, end + 2 - header, SEEK_SET);

	pid_t pid = end ? child_start(&spec, err) : 0;

	if (pid < 0)
		return false;
	if (end && child_wait(pid) == 0)
		return true;
	err_set(err, ERR_FAILED, "git refuses the guest's commits as malformed or unsafe");
	return err_hint(err, "`git fsck --strict` in the guest says why");
}

static bool fetch(const char *repository, const char *bundle, const char *refs, cJSON *fetched,
		  struct err *err)
{
	AUTO(free) char *branches = xasprintf("+refs/heads/*:%s/*", refs);
	AUTO(free) char *head = xasprintf("+HEAD*:%s/HEAD*", refs);
	AUTO(buf_release) struct buf names = { 0 };
	char *rest = NULL;
	const struct git_call take = { STRINGS("fetch", "--quiet", "--no-tags", "--no-prune",
					       "--no-recurse-submodules", bundle, branches, head) };
	const struct git_call list = { STRINGS("for-each-ref", "--format=%(refname:lstrip=2)",
					       refs) };

	if (!host_git(repository, &take, NULL, err) || !host_git(repository, &list, &names, err))
		return false;
	for (char *name = names.len ? strtok_r(names.data, "\n", &rest) : NULL; name;
	     name = strtok_r(NULL, "\n", &rest))
		json_add_string(fetched, NULL, name);
	return true;
}

static bool require_repository(struct review *review, struct err *err)
{
	struct host_stat st;

	if (!folder_stat(&review->folder, ".git", &st, err))
		return false;
	if (st.mode)
		return true;
	err_set(err, ERR_CONFLICT, "%s is not the top of a git repository",
		review->folder.host_path);
	return err_hint(err, "run `git init` there first");
}

cJSON *review_fetch_commits(struct vm *vm, const struct review_scope *scope, const char *remote,
			    struct err *err)
{
	AUTO(review_close) struct review review = REVIEW_INIT;
	AUTO(free) char *refs = xasprintf("refs/remotes/esq/%s", remote);
	AUTO(draft_release) struct draft bundle = DRAFT_INIT;

	if (!review_open(&review, vm, scope, err) || !require_repository(&review, err) ||
	    !draft_create(&bundle, vm, err) || !review_write_bundle(&review, bundle.fd, err))
		return NULL;

	AUTO(cJSON_Delete) cJSON *result = review_result(&review);
	cJSON *fetched = json_add_array(result, "branches");
	const char *repository = review.folder.host_path;

	if (lseek(bundle.fd, 0, SEEK_END) > 0 &&
	    (!check_objects(repository, bundle.fd, err) ||
	     !fetch(repository, bundle.path, refs, fetched, err)))
		return NULL;
	return take_ptr(&result);
}
