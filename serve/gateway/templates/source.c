#include "serve/gateway/templates/source.h"

#include "image/base.h"
#include "image/pin.h"
#include "sandbox/spec_vm.h"
#include "serve/gateway/gateway.h"
#include "serve/gateway/templates/builtin.h"
#include "util/files.h"
#include "util/text.h"

/* One that was pulled on the way may be private, and nobody chose to offer it. */
static bool is_offered(const struct store *store, const char *name)
{
	AUTO(free) char *entry = base_imported_entry(store, name);

	if (base_is_reserved(name))
		return true;
	return entry && path_exists(entry) &&
	       (!base_is_picked_by_esq(name) || base_is_builtin(name) || streq(name, DEBIAN_IMAGE));
}

struct image *template_image_open(const char *text, struct err *err)
{
	const struct store_options options = spec_store_options(&gateway.base);
	AUTO(store_close) struct store store = { 0 };
	AUTO(free) char *name = xstrndup(text, strcspn(text, ":"));
	const char *tag = text + strlen(name);

	if (!store_open(&store, &options, err))
		return NULL;
	if ((*tag && !streq(tag, ":" DEFAULT_TAG)) || !is_offered(&store, name)) {
		err_set(err, ERR_NOT_FOUND, "the template '%s' does not exist", text);
		err_hint(err, "use '" BASE_TEMPLATE "', a template that this key has built, or an "
			      "image that the gateway's operator has imported");
		return NULL;
	}

	const struct store by_name = store_choosing(&store, name);

	return image_open(&by_name, name, err);
}

static bool open_build(struct template_source *source, const char *dir, struct err *err)
{
	source->home = path_join(dir, BUILD_CONTENT);

	AUTO(close) int hold = store_lock_shared(source->home, err);
	AUTO(free) char *pin = pinned_image_dir(source->home);

	if (hold < 0 || build_status(dir, &source->outcome) != BUILD_READY)
		return err_set(err, ERR_NOT_FOUND, "the template '%s' does not exist any more",
			       source->name.name);
	if (!(source->image = pin_open(pin, err)))
		return false;
	image_add_lock(source->image, take_fd(&hold));
	return true;
}

/* Its content is in the store, and a pod will fetch that. */
static bool open_shared(struct template_source *source, struct err *err)
{
	const cJSON *build = stored_resolve(&source->stored, template_tag(&source->name), err);

	return build && stored_status(&source->stored, text_at(build, "id"), &source->outcome) ==
				BUILD_READY;
}

static bool open_stored(struct template_source *source, const char *folder, struct err *err)
{
	/* Or a build that ends just now could take the tag's old content away first. */
	AUTO(close) int lock = stored_lock(folder, err);

	stored_release(&source->stored);

	const cJSON *build =
		lock >= 0 && stored_open(&source->stored, folder, source->name.name, err)
			? stored_resolve(&source->stored, template_tag(&source->name), err)
			: NULL;
	AUTO(free) char *dir =
		build ? stored_build_dir(&source->stored, text_at(build, "id")) : NULL;

	return dir && open_build(source, dir, err);
}

static bool find(struct template_source *source, const char *key, const char *text, bool in_builder,
		 struct err *err)
{
	const struct template_name *name = &source->name;

	if (!template_name_parse(text, &source->name, err))
		return err_set(err, ERR_NOT_FOUND, "the template '%.140s' does not exist", text);
	if (builtin_exists(name->name) && streq(template_tag(name), DEFAULT_TAG)) {
		AUTO(free) char *dir = builtin_ensure(name->name, in_builder, err);

		return dir && open_build(source, dir, err);
	}

	AUTO(free) char *folder = stored_folder(key ? key : "");

	if (stored_open(&source->stored, folder, name->name, err))
		return gateway.documents ? open_shared(source, err)
					 : open_stored(source, folder, err);
	if (err->kind != ERR_NOT_FOUND)
		return false;
	*err = (struct err){ 0 };
	stored_release(&source->stored);
	return (source->image = template_image_open(text, err));
}

struct template_source *template_source_open(const char *key, const char *text, bool in_builder,
					     struct err *err)
{
	AUTO(template_source_close) struct template_source *source = xcalloc(1, sizeof(*source));

	return find(source, key, text, in_builder, err) ? take_ptr(&source) : NULL;
}

void template_source_close(struct template_source *source)
{
	if (!source)
		return;
	stored_release(&source->stored);
	image_close(source->image);
	free(source->home);
	cJSON_Delete(source->outcome);
	free(source);
}
