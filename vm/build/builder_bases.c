/* The images that a Containerfile names. */
#include "vm/build/builder.h"

#include "image/base.h"
#include "vm/build/import.h"
#include "vm/build/import_disk.h"
#include "vm/build/prepare.h"

static bool fill_with_nothing(struct draft *draft, void *context, struct err *err)
{
	(void)context;
	return import_disk_make(draft, &(struct rootfs){ .name = SCRATCH_IMAGE }, NULL, err);
}

/* Its name ends as those of pulled images do, which no export may take. */
static struct image *open_scratch(const struct builder *builder, struct err *err)
{
	AUTO(free) char *name = image_name_for_arch(builder->store, SCRATCH_IMAGE "-00000000");
	const struct draft_plan plan = { name, SCRATCH_IMAGE, TAKEN_KEEP, fill_with_nothing };
	AUTO(free) char *entry = draft_publish(builder->store, builder->options, &plan, err);

	return entry ? image_open(builder->store, entry, err) : NULL;
}

static bool was_typed(const struct build_request *request, const char *value)
{
	for (const char *const *name = strlist_vector(request->typed_arguments); *name; name++)
		if (streq(strlist_get_env(request->arguments, *name), value))
			return true;
	return false;
}

static struct image *open_named(const struct builder *builder, const char *name, struct err *err)
{
	const struct build_request *request = builder->request;
	const char *base = strlist_get_env(request->arguments, BASE_ARGUMENT);
	bool is_base = base && streq(base, name);
	struct vm_options options = *builder->options;
	AUTO(recipe_release) struct recipe recipe = { 0 };

	/* A stranger's file must not read a save or an archive from elsewhere on the host. */
	bool may_be_path = was_typed(request, name) || (!request->choices.dir && !is_base);
	const struct store store = store_choosing(builder->store, may_be_path ? NULL : name);

	options.disk_mib = request->disk_mib;
	if (!recipe_from_options(&recipe, name,
				 is_base ? request->recipe : &(struct recipe_options){ 0 }, err) ||
	    (streq(name, DEBIAN_IMAGE) && !import_debian_if_missing(&store, &options, err)))
		return NULL;
	return prepare_recipe(&store, &options, &recipe, err);
}

static struct image *open_image(const struct builder *builder, const char *name, struct err *err)
{
	if (streq(name, SCRATCH_IMAGE))
		return open_scratch(builder, err);

	struct image *image = open_named(builder, name, err);

	if (image || err->code != ERR_NO_SUCH_IMAGE)
		return image;
	if (builder->request->choices.dir && strchr("./~", *name)) {
		err_hint(err, "a path counts only as the whole value of a --build-arg");
	} else if (builder->request->choices.dir && !strchr(name, ':')) {
		AUTO(free) char *latest = xasprintf("%s:latest", name);

		*err = (struct err){ 0 };
		return open_named(builder, latest, err);
	} else if (!strpbrk(name, ":/")) {
		err_hint(err, "a bare name is one of esq's images; Docker Hub's is %s:latest",
			 name);
	}
	return NULL;
}

bool builder_open_image(struct build_stage *stage, void *context, struct err *err)
{
	struct builder *builder = context;
	struct image *image = open_image(builder, stage->image, err);

	if (!image)
		return false;
	builder->images = xreallocarray(builder->images, stage->index + 1, sizeof(struct image *));
	while (builder->image_count <= stage->index)
		builder->images[builder->image_count++] = NULL;
	builder->images[stage->index] = image;
	strlist_add_all(&stage->env, strlist_vector(&image->env));
	stage->user = image->user ? xstrdup(image->user) : NULL;
	stage->cwd = image->workdir ? xstrdup(image->workdir) : NULL;
	return true;
}
