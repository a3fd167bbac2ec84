#include "image/image.h"

#include <fcntl.h>

#include "image/qcow2.h"
#include "util/files.h"
#include "util/text.h"

bool image_check_arch(const struct store *store, const char *name, const struct arch *arch,
		      struct err *err)
{
	if (!store->arch || store->arch == arch)
		return true;
	err_set(err, ERR_INVALID, "%s is for %s, and --arch asks for %s", name, arch->save_name,
		store->arch->save_name);
	return err_hint(err, "leave out --arch, or choose an image for %s", store->arch->save_name);
}

char *image_name_for_arch(const struct store *store, const char *name)
{
	if (store_arch(store) == arch_host())
		return xstrdup(name);
	return xasprintf("%s-%s", name, store->arch->image_name);
}

bool image_may_be_path(const struct store *store, const char *name)
{
	return !store->own_choice || !streq(store->own_choice, name);
}

bool image_add_layer(struct image *image, const char *path, struct err *err)
{
	AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return err_sys(err, errno, "cannot read %s", path);
	if (!qcow2_inspect(fd, &image->disk_bytes, err))
		return err_wrap(err, "%s", path);
	strlist_add(&image->layers, path);
	return true;
}

void image_add_lock(struct image *image, int hold)
{
	image->holds = xreallocarray(image->holds, image->hold_count + 1, sizeof(int));
	image->holds[image->hold_count++] = hold;
}

void image_close(struct image *image)
{
	if (!image)
		return;
	for (size_t i = 0; i < image->hold_count; i++)
		close(image->holds[i]);
	free(image->holds);
	free(image->base.name);
	free(image->base.distribution);
	free(image->base.disk_sha256);
	free(image->base.wheel_version);
	strlist_release(&image->base.wheels);
	free(image->dir);
	free(image->label);
	free(image->id);
	free(image->kernel);
	free(image->initrd);
	strlist_release(&image->layers);
	strlist_release(&image->env);
	free(image->user);
	free(image->workdir);
	free(image);
}
