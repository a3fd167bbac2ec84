#include "vm/build/containerfile.h"

#include <string.h>

#include "image/base.h"
#include "image/containerfile/context.h"
#include "image/containerfile/plan.h"
#include "image/export.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/build/import.h"
#include "vm/build/import_disk.h"
#include "vm/build/prepare.h"
#include "vm/guest/copy.h"
#include "vm/guest/job.h"
#include "vm/net/proxy/allow.h"

#define STAGE "/.esq-copy"

/* $1 is the path, and $2 its USER[:GROUP] or nothing. */
#define SHARED_FUNCTIONS \
	"path=$1 owner=$2\n" \
	"case $owner in\n" \
	"'' | *:*) ;;\n" \
	"*) owner=$owner:$(id -g -- \"$owner\" 2>/dev/null || echo \"$owner\") ;;\n" \
	"esac\n" \
	"give() { [ -z \"$owner\" ] || chown -hR -- \"$owner\" \"$1\"; }\n" \
	"make_dir() {\n" \
	"  [ -d \"$1/\" ] || { make_dir \"${1%/*}\"; mkdir \"$1\"; give \"$1\"; }\n" \
	"}\n"

/* The agent makes this at each boot, and useradd would then leave it to root. */
static const char remove_spare_home[] = "[ ! -O /home/agent ] || rmdir /home/agent";

static const char make_directory[] = SHARED_FUNCTIONS "make_dir \"$path\"\n";

/* $3 is the mode or nothing. $4 is there if the one file that was sent may become the path. */
static const char place_files[] = SHARED_FUNCTIONS
	"give " STAGE "\n"
	"[ -z \"$3\" ] || chmod -R -- \"$3\" " STAGE "\n"
	"if [ -n \"$4\" ]; then make_dir \"${path%/*}\"; else make_dir \"$path\"; fi\n"
	"for file in " STAGE "/* " STAGE "/.[!.]* " STAGE "/..?*; do\n"
	"  [ -e \"$file\" ] || [ -L \"$file\" ] || continue\n"
	"  cp -af \"$file\" \"$path\"\n"
	"done\n"
	"rm -rf " STAGE "\n";

struct build {
	const struct build_request *request;
	struct build_plan plan;
	struct image *from;
};

static void build_release(struct build *build)
{
	build_plan_release(&build->plan);
	image_close(build->from);
}
#define auto_build_release build_release

static bool run_command(struct vm *vm, const struct build_step *step, struct err *err)
{
	AUTO(job_release) struct job job = { .action = "finish the RUN", .show = true };
	const struct process_spec spec = {
		.argv = strlist_vector(&step->words),
		.env = strlist_vector(&step->env),
		.cwd = step->path,
		.user = step->user,
	};
	struct err refusal = { 0 };

	if (job_start(&job, vm, spec, err) && job_finish(&job, err))
		return true;
	return !network_all_succeeded(vm_info(vm)->network, &refusal) &&
	       err_hint(err, "%.300s; --allow lets the build reach more", refusal.message);
}

static bool find_sources(const struct build_step *step, struct build_context *context,
			 struct strlist *paths, struct err *err)
{
	if (!build_context_open(context, step->instruction->file, err))
		return false;
	for (size_t i = 0; i < step->words.count; i++)
		if (!build_context_find(context, step->words.items[i], paths, err))
			return false;
	return paths->count == 1 || step->into_directory ||
	       err_set(err, ERR_INVALID, "with several sources, the destination must end with /");
}

struct sending {
	const struct build_context *context;
	const char *real_source;
};

static bool is_ignored(const char *below, bool is_dir, const void *context)
{
	const struct sending *sending = context;
	AUTO(free) char *path = xasprintf("%s%s", sending->real_source, below);

	return build_context_ignores(sending->context, path, is_dir);
}

/* Of a directory, only what is in it. */
static bool send_source(struct vm *vm, const struct build_context *context, const char *path,
			struct err *err)
{
	AUTO(free) char *real = realpath(path, NULL);
	AUTO(free) char *source = path_is_directory(path) ? path_join(path, ".") : xstrdup(path);
	const struct sending sending = { context, real };
	const struct copy_spec spec = { source, STAGE, true, .filter = { is_ignored, &sending } };

	return real ? sandbox_copy(vm, &spec, &(struct tree_counts){ 0 }, err)
		    : err_sys(err, errno, "cannot read %s", path);
}

static bool copy_files(struct vm *vm, const struct build_step *step, struct err *err)
{
	AUTO(build_context_release) struct build_context context = { 0 };
	AUTO(strlist_release) struct strlist paths = { 0 };

	if (!find_sources(step, &context, &paths, err) ||
	    !job_run_quietly(vm, "copy the files", "mkdir " STAGE, NULL, err))
		return false;
	for (size_t i = 0; i < paths.count; i++)
		if (!send_source(vm, &context, paths.items[i], err))
			return false;
	bool may_rename = !step->into_directory && !path_is_directory(paths.items[0]);

	return job_run_quietly(
		vm, "copy the files", place_files,
		STRINGS(step->path, step->user, step->mode, may_rename ? "file" : ""), err);
}

static bool run_step(struct vm *vm, const struct build_step *step, struct err *err)
{
	const struct instruction *instruction = step->instruction;

	report_note("%s:%u: %s %.60s", instruction->file, instruction->line, instruction->keyword,
		    instruction->text);
	if (instruction->kind == INSTRUCTION_RUN)
		return run_command(vm, step, err);
	if (instruction->kind == INSTRUCTION_COPY)
		return copy_files(vm, step, err);
	return job_run_quietly(vm, "make the directory", make_directory,
			       STRINGS(step->path, step->user), err);
}

/* A missing file should not be found only after the slow steps before it. */
static bool check_copies(const struct build_plan *plan, struct err *err)
{
	for (size_t i = 0; i < plan->count; i++) {
		const struct build_step *step = &plan->steps[i];
		AUTO(build_context_release) struct build_context context = { 0 };
		AUTO(strlist_release) struct strlist paths = { 0 };

		if (step->instruction->kind == INSTRUCTION_COPY &&
		    !find_sources(step, &context, &paths, err))
			return instruction_blame(step->instruction, err);
	}
	return true;
}

static bool check_arguments(const struct build *build, struct err *err)
{
	for (const char *const *name = build->request->wanted_arguments; *name; name++)
		if (!strlist_contains(&build->plan.declared, *name))
			return err_set(err, ERR_USAGE,
				       "%s was given, but the Containerfile has no such ARG",
				       *name);
	return true;
}

static struct image *open_base(const struct store *store, struct vm_options options,
			       const struct build_request *request, struct err *err)
{
	AUTO(free) char *name = build_plan_base(request->file, request->arguments, err);
	AUTO(recipe_release) struct recipe recipe = { 0 };

	options.disk_mib = request->disk_mib;
	if (!name || !recipe_from_options(&recipe, name, request->recipe, err) ||
	    (streq(name, DEBIAN_IMAGE) && !import_debian_if_missing(store, &options, err)))
		return NULL;
	struct image *image = prepare_recipe(store, &options, &recipe, err);

	if (!image && err->kind == ERR_NOT_FOUND && !recipe.packages.count && !strpbrk(name, ":/"))
		err_hint(err, "a bare name is one of esq's images; Docker Hub's is %s:latest",
			 name);
	return image;
}

static struct vm *start_builder(const struct draft *draft, const struct build *build,
				struct err *err)
{
	const struct network_options *asked = &draft->options->network;
	const char *const mirrors[] = { draft->options->recipe.mirror, NULL };
	struct vm_options options = job_vm_options(draft->options, build->from);

	options.disk_mib = build->request->disk_mib;
	if (!options.disk_mib)
		options.disk_mib = job_roomy_disk_mib(build->from);
	options.network.nic = asked->nic;
	if (!asked->nic && !build->request->offline) {
		options.network = job_network(draft->options, mirrors);
		options.network.allow = asked->allow;
		options.network.agent_needs = REGISTRY_PRESETS;
	}
	return vm_start(&options, err);
}

static bool fill(struct draft *draft, void *context, struct err *err)
{
	struct build *build = context;
	AUTO(vm_stop) struct vm *vm = start_builder(draft, build, err);

	if (!vm)
		return false;
	job_run_quietly(vm, "", remove_spare_home, NULL, &(struct err){ 0 });
	for (size_t i = 0; i < build->plan.count; i++)
		if (!run_step(vm, &build->plan.steps[i], err))
			return instruction_blame(build->plan.steps[i].instruction, err);
	strlist_add_all(&draft->env, strlist_vector(&build->plan.env));
	draft->distribution = xstrdup(build->from->base.distribution);
	draft->helper = take_ptr(&build->from);
	return vm_finish_whole(vm, draft->disk, err);
}

/* Getting the base can take minutes. */
static bool check_name(const struct store *store, const struct build_request *request,
		       struct err *err)
{
	AUTO(free) char *entry = base_imported_entry(store, request->name);

	return base_check_new_name(request->name, err) &&
	       import_check_free(entry, request->replace, err);
}

char *build_image_from_file(const struct store *store, const struct vm_options *options,
			    const struct build_request *request, struct err *err)
{
	if (!check_name(store, request, err))
		return NULL;

	AUTO(build_release) struct build build = { request, .from = open_base(store, *options,
									      request, err) };
	struct draft_plan plan = { request->name, request->name,
				   request->replace ? TAKEN_REPLACE : TAKEN_REFUSE, fill, &build };
	struct store borrowed = *store;

	if (!build.from ||
	    !build_plan_make(&build.plan, request->file, request->arguments, &build.from->env,
			     err) ||
	    !check_arguments(&build, err) || !check_copies(&build.plan, err))
		return NULL;
	plan.own_init = image_set_init(build.from, options->init)->own_init;
	borrowed.arch = build.from->arch;
	return draft_publish(&borrowed, options, &plan, err);
}
