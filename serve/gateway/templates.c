#include "serve/gateway/templates.h"

#include "sandbox/lifecycle.h"
#include "sandbox/named.h"
#include "util/files.h"

static char *imported_image(const char *name)
{
	AUTO(free) char *images = named_check_name(name, &(struct err){ 0 })
					  ? store_state_path("images", &(struct err){ 0 })
					  : NULL;
	AUTO(free) char *dir = images ? path_join(images, name) : NULL;

	return dir && path_is_directory(dir) ? take_ptr(&dir) : NULL;
}

bool template_find(struct template *template, const char *key, const char *name, struct err *err)
{
	AUTO(free) char *dir = imported_image(name);

	(void)key;
	if (!dir)
		return err_set(err, ERR_NO_SUCH_IMAGE, "the template '%.100s' does not exist",
			       name);
	template->id = xstrdup(name);
	template->alias = xstrdup(name);
	return true;
}

bool template_start(const struct template *template, const char *name, struct sandbox_spec *spec,
		    struct err *err)
{
	spec_set_text(&spec->image.source, template->id);
	return create_named(name, spec, NULL, err);
}

void template_release(struct template *template)
{
	free(template->id);
	free(template->alias);
	free(template->user);
	free(template->workdir);
	strlist_release(&template->env);
}
