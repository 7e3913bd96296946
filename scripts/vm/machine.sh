# shellcheck shell=bash disable=SC2034,SC2154 # it shares variables with the files that are sourced before it
# A throw-away virtual machine, with this machine's /usr and a disk of its own. Source it after
# scripts/reliability/install.sh.

VM_SECONDS=5400

install_linux_6_1() { debian_kernel bookworm; }
install_linux_6_12() { debian_kernel trixie; }

# debian_kernel RELEASE: that release's kernel, and a first root that can mount the disk and /usr.
debian_kernel() {
  local debian_release=$1 package release module
  own_apt update
  own_apt download linux-image-amd64
  package=$(dpkg-deb --field linux-image-amd64_*.deb Depends | grep -o 'linux-image-[^ ,]*')
  own_apt download "$package"
  dpkg-deb --extract "$package"_*.deb unpacked
  release=${package#linux-image-}
  cp "unpacked/boot/vmlinuz-$release" ready/kernel

  [ -d unpacked/lib ] || ln -s usr/lib unpacked/lib
  depmod --basedir unpacked "$release"
  mkdir -p first/modules
  modprobe --dirname unpacked --set-version "$release" --show-depends --all \
    virtio_pci virtio_blk 9pnet_virtio 9p crc32c_generic ext4 fuse overlay |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | nl -n rz -w 2 |
    while read -r number module; do xz --decompress --stdout --force "$module" >"first/modules/$number.ko"; done
  cp "$(command -v busybox)" first/busybox
  ! ldd first/busybox >/dev/null 2>&1 || die "install busybox-static in place of busybox"
  cat >first/init <<'INIT'
#!/busybox sh
set -e
/busybox mkdir -p /bin /dev /disk
/busybox mount -t devtmpfs none /dev
# One that needs another kind of processor fails, and is not missed.
for module in /modules/*; do /busybox insmod "$module" 2>/dev/null || true; done
/busybox mount -t ext4 /dev/vda /disk
/busybox mount -t 9p -o ro,trans=virtio,cache=loose,msize=262144 usr /disk/usr
/busybox mount --move /dev /disk/dev
exec /busybox switch_root /disk /init
INIT
  chmod +x first/init
  (cd first && find . | busybox cpio -o -H newc >../ready/first-root 2>/dev/null)
}

# The first parser that knows the profile's `userns` rule is newer than Debian 12, so its libraries come along.
install_apparmor() {
  local debian_release=trixie package
  own_apt update
  own_apt download apparmor libc6 libzstd1
  for package in ./*.deb; do dpkg-deb --extract "$package" unpacked; done
  mv unpacked/usr/sbin/apparmor_parser unpacked/etc/apparmor.d ready
  cp -L unpacked/usr/lib/x86_64-linux-gnu/{ld-linux-x86-64.so.2,libc.so.6,libm.so.6,libzstd.so.1} ready
}

# boot KERNEL_FOLDER DISK_FOLDER COMMAND...: runs the command as root on a disk made from the folder. Returns its status.
boot() {
  local kernel=$1 disk=$2 folder
  mkdir -p "$disk"/{dev,etc,proc,root,run,sys,usr,var}
  install -d -m 1777 "$disk"/{tmp,var/tmp}
  for folder in bin lib lib64 sbin; do ln -sfT "usr/$folder" "$disk/$folder"; done
  cp -R /etc/{alternatives,ld.so.cache} "$disk/etc"
  ln -sf /proc/mounts "$disk/etc/mtab"
  echo 'root:x:0:0::/root:/bin/bash' >"$disk/etc/passwd"
  echo 'root:x:0:' >"$disk/etc/group"
  echo '127.0.0.1 localhost' >"$disk/etc/hosts"
  printf '%s\0' "${@:3}" >"$disk/command"
  install "$project/scripts/vm/init" "$disk/init"
  mke2fs -Fq -t ext4 -d "$disk" "$disk.img" 8G >/dev/null

  # The second serial port carries the status alone. Fixed addresses let QEMU keep translated code between processes.
  timeout --foreground -k 5 $VM_SECONDS qemu-system-x86_64 -accel tcg -m 3G -smp 1 -nodefaults -no-reboot -nic none \
    -display none -serial stdio -serial "file:$disk.status" -kernel "$kernel/kernel" -initrd "$kernel/first-root" \
    -append 'console=ttyS0 loglevel=2 panic=-1 mitigations=off norandmaps' \
    -drive "file=$disk.img,format=raw,if=virtio,cache=unsafe" \
    -virtfs local,path=/usr,mount_tag=usr,security_model=none,readonly=on,multidevs=remap </dev/null | sed -u 's/\r$//'
  rm "$disk.img"
  [ "$(tr -d '\r\n' <"$disk.status")" = 0 ]
}
