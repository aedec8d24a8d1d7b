"""The boot files of each kind of Linux, for recorded hosts, and what its boot loader would make of them."""

import re
import shutil
from pathlib import Path

KERNEL = "6.1.0-40-amd64"
COMMANDS = Path(__file__).parent / "stand_ins/commands"
ROOT = "root=/dev/sda1 ro"
EFI_VARIABLE = "sys/firmware/efi/efivars/{}-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"


class Debian:
    commands = ("update-grub", "update-initramfs", "mkinitramfs=update-initramfs", "lsinitramfs")
    image = f"boot/initrd.img-{KERNEL}"
    efi_loader = None
    made_at_boot = ()

    def __init__(self, host, args):
        self.host = host
        (host.root / "usr/sbin").mkdir(parents=True)
        for name, _, source in (command.partition("=") for command in (*self.commands, "modprobe")):
            shutil.copy(COMMANDS / (source or name), host.root / "usr/sbin" / name)
        host.write(f"boot/vmlinuz-{KERNEL}", "")
        self.install_loader(args)
        self.build_image()

    def write_defaults(self, args):
        self.host.write("etc/default/grub", f'GRUB_CMDLINE_LINUX_DEFAULT="{args}"\nGRUB_CMDLINE_LINUX=""\n')

    def install_loader(self, args):
        self.write_defaults(args)
        self.host.write("etc/debian_version", "12\n")
        self.host.write("boot/grub/grub.cfg", "")
        self.regenerate()

    def regenerate(self):
        self.host.run("update-grub")

    def update_kernel(self, version):
        """What the hooks of a kernel package do. The image that boots keeps its name."""
        self.build_image()
        self.regenerate()

    def build_image(self):
        (self.host.root / "etc/initramfs-tools/scripts/init-top").mkdir(parents=True, exist_ok=True)
        self.host.run("update-initramfs")

    def next_args(self):
        return self.find(r"\tlinux \S+ (.*)", "boot/grub/grub.cfg")

    def find(self, pattern, name):
        return re.search(pattern, self.host.read(name))[1]


class Suse(Debian):
    commands = ("grub2-mkconfig", "dracut", "lsinitrd=lsinitramfs")
    image = f"boot/initrd-{KERNEL}"

    def install_loader(self, args):
        self.write_defaults(args)
        self.host.write("boot/grub2/grub.cfg", "")
        self.regenerate()

    def regenerate(self):
        self.host.run("grub2-mkconfig", "-o", self.host.root / "boot/grub2/grub.cfg")

    def build_image(self):
        self.host.run("dracut", self.host.root / self.image, KERNEL)

    def next_args(self):
        return self.find(r"\tlinux \S+ (.*)", "boot/grub2/grub.cfg")


class El9(Suse):
    image = f"boot/initramfs-{KERNEL}.img"

    def install_loader(self, args):
        self.host.write("etc/default/grub", f'GRUB_CMDLINE_LINUX="{args}"\nGRUB_ENABLE_BLSCFG=true\n')
        self.host.write("etc/kernel/cmdline", f"{ROOT} {args} \n")
        self.host.write("boot/grub2/grub.cfg", "blscfg\n")
        self.install_kernel("0-rescue")
        self.install_kernel(KERNEL)

    def regenerate(self):
        """Its entries are edited, not generated."""

    def update_kernel(self, version):
        self.build_image()
        self.install_kernel(version)

    def options(self):
        return self.host.read("etc/kernel/cmdline").strip()

    def variables(self):
        return ""

    def install_kernel(self, version):
        """As kernel-install would: the new entry becomes the default."""
        entry = f"version {version}\nlinux /vmlinuz-{version}\ninitrd /initramfs-{version}.img $tuned_initrd\n"
        self.host.write(f"boot/loader/entries/a-{version}.conf", f"{entry}options {self.options()} $tuned_params\n")
        block = f"# GRUB Environment Block\nsaved_entry=a-{version}\n{self.variables()}"
        self.host.write("boot/grub2/grubenv", block.ljust(1024, "#"))

    def next_args(self):
        variables = dict(re.findall(r"(?m)^(\w+)=(.*)", self.host.read("boot/grub2/grubenv")))
        options = self.find(r"options (.*)", f"boot/loader/entries/{variables['saved_entry']}.conf")
        return re.sub(r"\$(\w+)", lambda name: variables.get(name[1], ""), options)


class El8(El9):
    def install_loader(self, args):
        self.args = args
        super().install_loader(args)
        (self.host.root / "etc/kernel/cmdline").unlink()

    def options(self):
        return "$kernelopts"

    def variables(self):
        """A new kernel leaves them as they are."""
        if (self.host.root / "boot/grub2/grubenv").exists():
            return self.find(r"(?s)(kernelopts=.*\n)", "boot/grub2/grubenv")
        return f"kernelopts={ROOT} {self.args} \nboot_success=0\n"


class Arch(Debian):
    """systemd-boot with hand-written entries, beside another system's."""

    commands = ("mkinitcpio", "lsinitcpio=lsinitramfs")
    image = "boot/initramfs-linux.img"
    efi_loader = "systemd-boot 257"
    hooks = "base udev block filesystems"

    def install_loader(self, args):
        self.host.write("boot/loader/loader.conf", "default arch*\n")
        entry = "linux   /vmlinuz-linux\ninitrd  /intel-ucode.img\ninitrd  /initramfs-linux.img\n"
        self.host.write("boot/loader/entries/arch.conf", f"{entry}options {ROOT} {args}")
        self.host.write("boot/loader/entries/other-9.conf", "linux /other\noptions root=/dev/sdb1\n")

    def regenerate(self):
        """Its entries are edited, not generated."""

    def update_kernel(self, version):
        """The kernel keeps its name, and so its entry."""
        self.host.run("mkinitcpio", "-P")

    def build_image(self):
        self.host.write("etc/mkinitcpio.conf", f"HOOKS=({self.hooks})\n")
        preset = "PRESETS=('default')\n#PRESETS=('default' 'fallback')\n"
        preset += f'default_image="/{self.image}"\nfallback_image="/boot/fallback.img"\n'
        self.host.write("etc/mkinitcpio.d/linux.preset", preset)
        self.host.write("boot/fallback.img", "left over")
        self.host.run("mkinitcpio", "-P")

    def next_args(self):
        return self.find(r"options (.*)", "boot/loader/entries/arch.conf")


class ArchWithSystemd(Arch):
    hooks = "systemd block filesystems"


class Proxmox(Debian):
    commands = (*Debian.commands, "proxmox-boot-tool", "mount", "umount")
    efi_loader = "systemd-boot 252"
    folder = "loader/entries"

    def install_loader(self, args):
        self.write_defaults(args)
        self.host.write("etc/debian_version", "12\n")
        self.host.write("boot/grub/grub.cfg", "")
        self.host.run("update-grub")
        self.host.write("etc/kernel/cmdline", f"{ROOT} {args}\nnever read\n")
        self.host.write("etc/kernel/proxmox-boot-uuids", "AAAA-0001\nAAAA-0002\nDEAD-0003\n")
        for uuid in ("AAAA-0001", "AAAA-0002"):
            (self.host.root / "dev/disk/by-uuid" / uuid / self.folder).mkdir(parents=True)
        self.regenerate()

    def regenerate(self):
        self.host.run("proxmox-boot-tool", "refresh")

    def next_args(self):
        return self.find(r"options (.*)", "dev/disk/by-uuid/AAAA-0001/loader/entries/proxmox-6.8.conf")


class ProxmoxWithGrub(Proxmox):
    efi_loader = None
    folder = "grub"

    def next_args(self):
        return self.find(r"\tlinux \S+ (.*)", "dev/disk/by-uuid/AAAA-0001/grub/grub.cfg")


class Ostree(Debian):
    commands = ("rpm-ostree",)
    image = "ostree/initramfs.img"
    made_at_boot = ("run/ostree-booted",)

    def install_loader(self, args):
        self.host.write("ostree/kargs", "".join(f"{word}\n" for word in f"{ROOT} {args}".split()))

    def regenerate(self):
        """Its entries are made by rpm-ostree alone."""

    def update_kernel(self, version):
        self.host.run("rpm-ostree", "initramfs-etc", "--force-sync")

    def build_image(self):
        self.host.write("ostree/tracked", "")
        self.host.run("rpm-ostree", "initramfs-etc", "--force-sync")

    def next_args(self):
        return " ".join(self.host.read("ostree/kargs").split())


ALL = (Debian, Suse, El9, El8, Arch, ArchWithSystemd, Proxmox, ProxmoxWithGrub, Ostree)
