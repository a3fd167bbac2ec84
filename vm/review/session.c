#include "vm/review/session.h"

#include <sys/mman.h>

#include "util/files.h"
#include "util/os.h"
#include "util/text.h"
#include "vm/mounts/mounts.h"
#include "vm/review/conflicts.h"

#define GUEST_TIMEOUT_MS 1800000

static cJSON *cow_mounts(struct vm *vm)
{
	cJSON *mounts = cJSON_CreateArray();

	mounts_describe(vm_mounts(vm), mounts);
	for (int i = cJSON_GetArraySize(mounts); i--;)
		if (!json_get(cJSON_GetArrayItem(mounts, i), "copyOnWrite"))
			cJSON_DeleteItemFromArray(mounts, i);
	return mounts;
}

bool review_has_mounts(struct vm *vm)
{
	AUTO(cJSON_Delete) cJSON *mounts = cow_mounts(vm);

	return mounts->child;
}

void review_mounts(struct vm *vm, struct strlist *names)
{
	AUTO(cJSON_Delete) cJSON *mounts = cow_mounts(vm);
	const cJSON *mount;

	cJSON_ArrayForEach(mount, mounts)
		strlist_add(names, json_string(json_get(mount, "name")));
}

static char *choose_mount(struct vm *vm, const struct review_scope *scope, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *mounts = cow_mounts(vm);
	AUTO(strlist_release) struct strlist names = { 0 };
	const cJSON *mount;

	cJSON_ArrayForEach(mount, mounts) {
		const char *name = json_string(json_get(mount, "name"));
		const char *host_path = json_string(json_get(mount, "hostPath"));

		if (scope->mount ? streq(scope->mount, name)
				 : cJSON_GetArraySize(mounts) == 1 ||
					   (scope->cwd && path_is_within(scope->cwd, host_path)))
			return xstrdup(name);
		strlist_add(&names, name);
	}

	AUTO(free) char *known = strlist_join(&names, ", ");

	if (!names.count) {
		err_set(err, ERR_NOT_FOUND, "the sandbox has no copy-on-write mount");
		err_hint(err, "start one with --mount-cow PATH");
		return NULL;
	}
	err_set(err, ERR_INVALID,
		scope->mount ? "the sandbox has no copy-on-write mount of that name"
			     : "the sandbox has several copy-on-write mounts");
	err_hint(err, "name the mount: %s", known);
	return NULL;
}

bool review_open(struct review *review, struct vm *vm, const struct review_scope *scope,
		 struct err *err)
{
	AUTO(mount_spec_release) struct mount_spec spec = { 0 };
	struct folder *folder = &review->folder;

	review->vm = vm;
	review->reads = mounts_reads(vm_mounts(vm));
	if (!(folder->name = choose_mount(vm, scope, err)))
		return false;
	folder->root = mounts_lend(vm_mounts(vm), folder->name, &spec, &folder->globs, err);
	if (folder->root < 0)
		return false;
	folder->key = mount_spec_cow_key(&spec);
	folder->host_path = take_ptr(&spec.host_path);
	review->own_git_dir = take_ptr(&spec.own_git_dir);
	for (const char *const *path = scope->paths; path && *path; path++)
		if (!pathspec_add(&review->paths, folder->host_path, scope->cwd, *path, err))
			return false;
	return true;
}

void review_close(struct review *review)
{
	if (review->contents)
		munmap(review->contents, review->contents_len);
	changes_release(&review->changes);
	inventory_release(&review->inventory);
	pathspec_release(&review->paths);
	folder_release(&review->folder);
	free(review->own_git_dir);
}

cJSON *review_result(const struct review *review)
{
	cJSON *result = cJSON_CreateObject();

	json_add_string(result, "mount", review->folder.name);
	json_add_string(result, "hostPath", review->folder.host_path);
	return result;
}

/* What is kept of a command's output, besides any that is wanted in memory. */
struct intake {
	int fd; /* for stdout, or -1 */
	struct buf errors;
};

static bool take_output(const struct process_event *event, void *context, struct err *err)
{
	struct intake *intake = context;

	if (event->type == PROCESS_STDERR && intake->errors.len < sizeof(err->detail))
		buf_add(&intake->errors, event->data, event->len);
	return event->type != PROCESS_STDOUT || intake->fd < 0 ||
	       write_all(intake->fd, event->data, event->len) ||
	       err_sys(err, errno, "cannot store the guest's changes");
}

static bool too_much(struct err *err)
{
	err_set(err, ERR_FAILED,
		"the guest has changed more than esq can take at once: %s, or %s of names",
		format_size(REVIEW_MAX_BYTES).text, format_size(INVENTORY_MAX_BYTES).text);
	return err_hint(
		err, "name some paths after --, or drop some with esq discard --no-keep -- PATH");
}

static bool judge_exit(const struct process_result *result, const struct buf *errors,
		       struct err *err)
{
	if (result->output_limit_exceeded)
		return too_much(err);
	if (result->timed_out)
		return err_set(err, ERR_TIMEOUT, "the guest did not hand over its changes in time");
	if (result->exit_code == 0)
		return true;
	err_set(err, ERR_FAILED, "the guest failed to handle its changes");
	return err_detail(err, buf_str(errors), errors->len);
}

static bool run(struct vm *vm, struct process_spec spec, const struct buf *input, struct buf *out,
		int fd, struct err *err)
{
	struct intake intake = { .fd = fd };
	const struct run_io io = {
		.input = input ? input->data : NULL,
		.input_len = input ? input->len : 0,
		.out = out,
		.on_output = take_output,
		.context = &intake,
	};
	struct process_result result;

	spec.as_root = true;
	spec.timeout_ms = GUEST_TIMEOUT_MS;
	spec.pipe_stdin = io.input_len > 0;

	bool done = process_run(vm_spawn(vm, &spec, err), &io, &result, err) &&
		    judge_exit(&result, &intake.errors, err);

	buf_release(&intake.errors);
	return done;
}

bool review_run_into(const struct review *review, struct process_spec spec, int fd, struct err *err)
{
	return run(review->vm, spec, NULL, NULL, fd, err);
}

bool review_task(const struct review *review, const char *task, const char *extra,
		 const struct buf *input, struct buf *output, struct err *err)
{
	const char *const argv[] = { task, review->folder.key, extra, NULL };
	struct process_spec spec = task_spec(argv, false);

	spec.max_output = INVENTORY_MAX_BYTES;
	return run(review->vm, spec, input, output, -1, err);
}

static bool fetch_contents(struct review *review, const struct buf *request, struct err *err)
{
	const char *const argv[] = { "cow-read", review->folder.key, NULL };
	struct process_spec spec = task_spec(argv, true);
	const char *cache = vm_info(review->vm)->store->cache;
	AUTO(close) int fd = make_dirs(cache, err) ? os_unnamed_file(cache) : -1;

	if (fd < 0)
		return err_sys(err, errno, "cannot create a file in %s", cache);

	/* Each file's content comes after its size. */
	spec.max_output = REVIEW_MAX_BYTES + review->changes.count * sizeof(uint64_t);
	if (!run(review->vm, spec, request, NULL, fd, err))
		return false;
	review->contents_len = (size_t)lseek(fd, 0, SEEK_END);

	void *mapped = mmap(NULL, review->contents_len, PROT_READ, MAP_PRIVATE, fd, 0);

	review->contents = mapped == MAP_FAILED ? NULL : mapped;
	return review->contents || err_sys(err, errno, "cannot read the guest's changes");
}

static bool fetch(struct review *review, struct err *err)
{
	AUTO(buf_release) struct buf request = { 0 };
	uint64_t total = 0;

	for (size_t i = 0; i < review->changes.count; i++) {
		const struct change *change = &review->changes.items[i];

		if (!change_needs_data(change))
			continue;
		listed_encode(&request, change->path, 0);
		total += MIN(change->size, REVIEW_MAX_BYTES + 1);
	}
	if (total > REVIEW_MAX_BYTES)
		return too_much(err);
	return !request.len ||
	       (fetch_contents(review, &request, err) &&
		changes_take_data(&review->changes, review->contents, review->contents_len, err));
}

bool review_list(struct review *review, struct err *err)
{
	AUTO(buf_release) struct buf listed = { 0 };

	return review_task(review, "cow-list", NULL, NULL, &listed, err) &&
	       inventory_parse(&review->inventory, buf_str(&listed), listed.len, err);
}

bool review_compare(struct review *review, struct err *err)
{
	if (!changes_find(&review->changes, &review->folder, &review->inventory, &review->paths,
			  err) ||
	    !fetch(review, err) || !changes_compare(&review->changes, &review->folder, err))
		return false;
	changes_judge(&review->changes, &review->folder, &review->inventory, review->reads);
	return true;
}

/* It would seem to have no changes. */
static bool refuse_guest_only(struct review *review, struct err *err)
{
	struct host_stat st;

	for (size_t i = 0; i < review->paths.count; i++) {
		const struct pathspec_item *item = &review->paths.items[i];
		const struct listed *entry = listed_find(&review->inventory.entries, item->path);

		if (item->excludes || !entry ||
		    folder_judge(&review->folder, item->path, S_ISDIR(entry->mode)) !=
			    GLOB_GUEST_ONLY ||
		    (folder_judge(&review->folder, item->path, false) == GLOB_NONE &&
		     folder_stat(&review->folder, item->path, &st, err) && st.mode))
			continue;
		err_set(err, ERR_INVALID, "'%s' is guest-only, so it is never shown or applied",
			item->given);
		return err_hint(err, "copy it out with esq cp");
	}
	return true;
}

bool review_gather(struct review *review, struct err *err)
{
	return review_list(review, err) &&
	       pathspec_resolve(&review->paths, &review->folder, &review->inventory, err) &&
	       refuse_guest_only(review, err) && review_compare(review, err);
}
