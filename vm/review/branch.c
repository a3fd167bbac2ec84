/*
 * An apply that brings the guest's commits too. Git checks out nothing: the files are written as in
 * any apply, and then only the host's branch and index move.
 */
#include "util/text.h"
#include "vm/review/host_git.h"
#include "vm/review/session.h"

struct move {
	const char *dir;
	char *from; /* NULL on a branch that has no commit yet */
	char *from_tree;
	char *to; /* NULL if the host's branch has all of the guest's commits */
	bool merges;
};

static void auto_move_release(struct move *move)
{
	free(move->from);
	free(move->from_tree);
	free(move->to);
}

static bool git(const struct move *move, const char *const *args, struct err *err)
{
	return host_git(move->dir, &(struct git_call){ args, .no_drivers = true }, NULL, err);
}

static char *commit_named(const struct move *move, const char *name, struct err *err)
{
	AUTO(free) char *commit = xasprintf("%s^{commit}", name);

	return host_git_line(move->dir, STRINGS("rev-parse", "--quiet", "--verify", commit), err);
}

static bool leave_to_git(const char *guest, struct err *err)
{
	return err_hint(err, "take the commits with `git merge %.12s`, and then run `esq apply`",
			guest);
}

static char *merge_commits(const struct move *move, const char *guest, const char *remote,
			   struct err *err)
{
	AUTO(free) char *message = xasprintf("Merge the commits of esq/%s", remote);
	AUTO(buf_release) struct buf out = { 0 };
	const struct git_call merge = { STRINGS("merge-tree", "--write-tree", move->from, guest),
					.no_drivers = true };

	if (host_git(move->dir, &merge, &out, err)) {
		AUTO(free) char *tree = xstrndup(buf_str(&out), strcspn(buf_str(&out), "\n"));

		return host_git_line(
			move->dir,
			STRINGS("commit-tree", "-p", move->from, "-p", guest, "-m", message, tree),
			err);
	}
	err_classify(err, ERR_HOST_CHANGED);
	err_wrap(err, "the guest's commits do not merge cleanly with the host's");
	leave_to_git(guest, err);
	return NULL;
}

/* A few nested trees can stand for billions of files. Only ls-tree does not hold them all. */
static bool check_size(const struct move *move, const char *guest, struct err *err)
{
	const struct git_call list = { STRINGS("ls-tree", "-r", "-t", "-z", guest),
				       .max_output = COMMITTED_TREE_MAX };

	return host_git(move->dir, &list, NULL, err) ||
	       err_wrap(err, "cannot list the guest's commit within %s",
			format_size(COMMITTED_TREE_MAX).text);
}

static bool find_target(struct move *move, const char *guest, const char *remote, struct err *err)
{
	struct err none = { 0 };

	move->from = commit_named(move, "HEAD", &none);

	AUTO(free) char *common =
		move->from
			? host_git_line(move->dir, STRINGS("merge-base", move->from, guest), &none)
			: NULL;

	if (common && streq(common, guest))
		return true;
	if (!check_size(move, guest, err))
		return false;
	move->merges = move->from && !(common && streq(common, move->from));
	move->to = move->merges ? merge_commits(move, guest, remote, err) : xstrdup(guest);
	if (move->to)
		move->from_tree = move->from ? xstrdup(move->from)
					     : host_git_line(move->dir, STRINGS("mktree"), err);
	return move->from_tree;
}

/* Once such a file is in the branch, the next checkout or stash would write it. */
static bool check_path(const struct folder *folder, const char *path, bool held, const char *guest,
		       struct err *err)
{
	AUTO(buf_release) struct buf shown = { 0 };

	text_add_one_line(&shown, path);
	if (folder_judge(folder, path, false) != GLOB_NONE) {
		err_set(err, ERR_CONFLICT,
			"the guest's commits change %s, which is hidden or guest-only", shown.data);
		return leave_to_git(guest, err);
	}
	if (held || hold_for_path(path, false) == HOLD_NONE)
		return true;
	err_set(err, ERR_CONFLICT, "the guest's commits change %s, which can run code", shown.data);
	return err_hint(err, "read them with `git log -p ..%.12s`, and then add --held", guest);
}

static bool check_move(const struct move *move, struct review *review,
		       const struct apply_options *options, const char *guest, struct err *err)
{
	AUTO(strlist_release) struct strlist raw = { 0 };
	AUTO(free) char *merging = commit_named(move, "MERGE_HEAD", &(struct err){ 0 });
	const struct git_call list = { STRINGS("diff-tree", "-r", "-z", "--ignore-submodules=none",
					       move->from_tree, move->to),
				       .max_output = INVENTORY_MAX_BYTES };

	if (merging) {
		err_set(err, ERR_CONFLICT, "the host's repository is in the middle of a merge");
		return err_hint(err, "commit or abort that first");
	}
	if (!host_git_fields(move->dir, &list, &raw, err))
		return false;
	for (size_t i = 1; i < raw.count; i += 2)
		if (!check_path(&review->folder, raw.items[i], options->held, guest, err))
			return false;
	if (!git(move, STRINGS("read-tree", "-n", "-m", "-i", move->from_tree, move->to), err)) {
		err_wrap(err, "the host's index cannot take the guest's commits");
		return err_hint(err, "commit or unstage what you have staged");
	}
	return review_check_shown(review, options, move->to, &raw, err) ||
	       err_hint(err,
			"have the guest commit those files as they are, or read `git log -p "
			"..%.12s` "
			"and merge that yourself",
			guest);
}

/* The index goes first, since that step may be repeated after a failure of the other. */
static bool make_move(const struct move *move, cJSON *result, struct err *err)
{
	if (!git(move, STRINGS("read-tree", "-m", "-i", move->from_tree, move->to), err) ||
	    !git(move,
		 STRINGS("update-ref", "-m", "esq apply", "HEAD", move->to,
			 move->from ? move->from : ""),
		 err)) {
		err_wrap(err, "the files are applied, but the branch has not moved");
		return err_hint(err, "mend that, and run the command again");
	}
	if (move->from)
		git(move, STRINGS("update-ref", "ORIG_HEAD", move->from), &(struct err){ 0 });

	cJSON *head = json_add_object(result, "head");

	json_add_string(head, "from", move->from);
	json_add_string(head, "to", move->to);
	json_add_bool(head, "merged", move->merges);
	return true;
}

static bool plan_move(struct move *move, struct review *review, const char *guest_head,
		      const char *remote, const struct apply_options *options, struct err *err)
{
	AUTO(free) char *guest = commit_named(move, guest_head, err);

	if (!guest) {
		err_wrap(err, "the guest's HEAD is not among the commits that it handed over");
		return err_hint(err, "run the command again once its git is at rest");
	}
	return find_target(move, guest, remote, err) &&
	       (!move->to || check_move(move, review, options, guest, err));
}

cJSON *review_apply_with_commits(struct vm *vm, const struct review_scope *scope,
				 const char *remote, const struct apply_options *options,
				 struct err *err)
{
	AUTO(review_close) struct review review = REVIEW_INIT;

	/* The head is asked for first, so that the bundle has it though the guest goes on. */
	AUTO(free) char *head =
		review_open(&review, vm, scope, err) ? review_guest_head(&review, err) : NULL;
	AUTO(cJSON_Delete) cJSON *fetched =
		head ? review_fetch_commits(vm, scope, remote, err) : NULL;
	AUTO(move_release) struct move move = { review.folder.host_path };

	if (!fetched || !review_prepare(&review, scope, !options->no_merge, err))
		return NULL;
	if (*head && !plan_move(&move, &review, head, remote, options, err)) {
		err_wrap(err, "nothing was applied");
		return NULL;
	}

	AUTO(cJSON_Delete) cJSON *result = review_apply_prepared(&review, scope, options, err);

	if (!result || (move.to && cJSON_IsTrue(json_get(result, "applied")) &&
			!make_move(&move, result, err)))
		return NULL;
	json_add(result, "branches", cJSON_DetachItemFromObject(fetched, "branches"));
	return take_ptr(&result);
}
