#include "vm/build/builder.h"

#include <time.h>

#include "image/base.h"
#include "image/export.h"
#include "util/files.h"
#include "util/report.h"
#include "vm/build/import_disk.h"
#include "vm/build/setup.h"
#include "vm/net/proxy/allow.h"

static void builder_release(struct builder *builder)
{
	vm_stop(builder->vm);
	for (size_t i = 0; builder->disks && i < builder->plan.count; i++)
		step_result_release(&builder->disks[i].result);
	for (size_t i = 0; i < builder->image_count; i++)
		image_close(builder->images[i]);
	build_plan_release(&builder->plan);
	free(builder->images);
	free(builder->disks);
	free(builder->workshop);
	free(builder->home);
}
#define auto_builder_release builder_release

static void choose_network(struct builder *builder)
{
	const struct network_options *asked = &builder->options->network;

	builder->mirrors[0] = builder->options->recipe.mirror;
	builder->network.nic = asked->nic;
	if (asked->nic || builder->request->choices.offline)
		return;
	if (builder->request->choices.only_allowed) {
		builder->network = *asked;
		builder->network.proxy = true;
		return;
	}
	builder->network = setup_network(builder->options, builder->mirrors);
	builder->network.allow = asked->allow;
	builder->network.agent_needs = REGISTRY_PRESETS;
}

/* A missing file should not be found only after the slow steps before it. */
static bool check_inputs(const struct builder *builder, struct strlist *secrets, struct err *err)
{
	for (size_t i = 0; i < builder->plan.count; i++) {
		const struct build_stage *stage = builder->plan.stages[i];

		for (size_t j = 0; j < stage->count; j++) {
			const struct build_step *step = &stage->steps[j];

			for (size_t k = 0; k < step->input_count; k++) {
				if (!builder_check_input(builder, step, &step->inputs[k], err))
					return instruction_blame(step->instruction, err);
				if (step->inputs[k].kind == INPUT_SECRET)
					strlist_add(secrets, step->inputs[k].id);
			}
		}
	}
	return true;
}

/* Scripts give the same arguments to many builds, but the wrong base makes a wrong image. */
static bool check_choices(const struct builder *builder, const struct strlist *secrets,
			  struct err *err)
{
	const struct build_request *request = builder->request;

	for (const char *const *name = strlist_vector(request->typed_arguments); *name; name++) {
		if (strlist_contains(&builder->plan.declared, *name))
			continue;
		if (streq(*name, BASE_ARGUMENT))
			return err_set(err, ERR_USAGE,
				       "%s was given, but the Containerfile has no such ARG",
				       *name);
		report_warning("--build-arg %s has no effect: no stage to build has that ARG",
			       *name);
	}
	for (size_t i = 0; i < request->choices.secret_count; i++)
		if (!strlist_contains(secrets, request->choices.secrets[i].id))
			report_warning("--secret %s has no effect: no step to build mounts it",
				       request->choices.secrets[i].id);
	return true;
}

static bool make_plan(struct builder *builder, struct err *err)
{
	const struct build_request *request = builder->request;
	const struct plan_request asked = {
		request->file,           request->arguments,
		request->choices.target, store_arch(builder->store),
		builder_open_image,      builder,
	};
	AUTO(strlist_release) struct strlist secrets = { 0 };

	if (!build_plan_make(&builder->plan, &asked, err) ||
	    !check_inputs(builder, &secrets, err) || !check_choices(builder, &secrets, err))
		return false;

	AUTO(free) char *keywords = strlist_join(&builder->plan.passed_over, ", ");

	if (*keywords)
		report_note("passing over what only a container needs: %s", keywords);
	return true;
}

static const struct build_stage *last_stage(const struct builder *builder)
{
	return builder->plan.stages[builder->plan.count - 1];
}

static struct image **base_of_last_stage(const struct builder *builder)
{
	const struct build_stage *stage = last_stage(builder);

	while (stage->parent)
		stage = stage->parent;
	return &builder->images[stage->index];
}

static bool make_disk(struct builder *builder, const char *path, struct err *err)
{
	builder->disks = xcalloc(builder->plan.count, sizeof(*builder->disks));
	for (size_t i = 0; i < builder->plan.count; i++)
		if (!builder_make_stage(builder, builder->plan.stages[i], err))
			return false;
	return builder_boot(builder, &builder->disks[last_stage(builder)->index], false, err) &&
	       vm_task(builder->vm, STRINGS("build-end"), NULL, 0, NULL, err) &&
	       vm_finish_whole(builder->vm, path, err);
}

static bool fill(struct draft *draft, void *context, struct err *err)
{
	struct builder *builder = context;
	const struct build_stage *stage = last_stage(builder);
	const struct steps_cleanup cleanup = { STEPS_MAX_BYTES, time(NULL) - 1 };
	AUTO(close) int hold = -1;

	builder->workshop = steps_workshop(builder->store, &hold, err);

	bool made = builder->workshop && make_disk(builder, draft->disk, err);

	vm_stop(take_ptr(&builder->vm));
	close_fd(&hold);
	steps_clean(builder->store, &cleanup);
	strlist_add_all(&draft->env, strlist_vector(&stage->env));
	if (builder->request->choices.dir && *stage->user)
		draft->user = xstrdup(stage->user);
	if (builder->request->choices.dir && stage->has_cwd)
		draft->workdir = xstrdup(stage->cwd);
	draft->helper = take_ptr(base_of_last_stage(builder));
	draft->distribution = xstrdup(draft->helper->base.distribution);
	return made;
}

/* Getting the bases can take minutes. */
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
	AUTO(builder_release) struct builder builder = { store, options, request };
	struct draft_plan plan = { request->name, request->name,
				   request->replace ? TAKEN_REPLACE : TAKEN_REFUSE, fill,
				   &builder };
	struct store borrowed = *store;

	choose_network(&builder);
	if (!check_name(store, request, err) || !make_plan(&builder, err))
		return NULL;

	struct image *base = *base_of_last_stage(&builder);

	plan.own_init = image_set_init(base, options->init)->own_init;
	borrowed.arch = base->arch;
	return draft_publish(&borrowed, options, &plan, err);
}
