# The first process of a stand-in board: this machine's files under overlays, with no perf.
set -e
folder=$1
ip link set lo up
for top in etc usr opt var; do
    mkdir -p "$folder/$top/upper" "$folder/$top/work"
    mount -t overlay overlay "/$top" \
        -o "lowerdir=/$top,upperdir=$folder/$top/upper,workdir=$folder/$top/work"
done
mount -t tmpfs -o noexec tmpfs /run
mount -t tmpfs tmpfs /dev/shm
mkdir /run/sshd
if [ ! -e /etc/board ]; then
    rm -rf /usr/bin/perf /usr/local/bin/perf /etc/perfboard /var/lib/perfboard /opt/perfboard
    mkdir -p /etc/board /etc/init.d /etc/rc5.d
    cp "$folder/key.pub" /etc/board/authorized_keys
    chmod -R a+rX /etc/board
fi
cp "$folder/key" /run/host_key
mount -t tmpfs -o size=16m tmpfs /mnt
for script in /etc/rc5.d/S*perfboard; do [ ! -e "$script" ] || "$script" start; done
sshd() {
    /usr/sbin/sshd -f /dev/null -h /run/host_key -o ListenAddress=127.0.0.1 -o PidFile=none \
        -o AuthorizedKeysFile=/etc/board/authorized_keys -o StrictModes=no "$@"
}
sshd -p 22
sshd -p 23 -o AllowTcpForwarding=no
echo up
# A shell reaps orphans only while it waits.
exec 3<&0
cat <&3 >/dev/null
