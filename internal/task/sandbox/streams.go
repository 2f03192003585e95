package sandbox

import (
	"io"
	"os"

	"golang.org/x/sync/errgroup"
)

// streams are a command's standard input, output and error as descriptors.
type streams struct {
	files  [3]*os.File
	opened []*os.File
	copies errgroup.Group
}

func connect(c Command) (*streams, error) {
	s := &streams{}
	var err error
	for i, stream := range []any{c.Stdin, c.Stdout, c.Stderr} {
		if file, ok := stream.(*os.File); ok {
			s.files[i] = file
			continue
		}
		switch {
		case stream == nil:
			s.files[i], err = os.OpenFile(os.DevNull, os.O_RDWR, 0)
		case i == 0:
			s.files[i], err = feed(c.Stdin)
		default:
			s.files[i], err = s.drain(stream.(io.Writer))
		}
		if err != nil {
			_ = s.finish()
			return nil, err
		}
		s.opened = append(s.opened, s.files[i])
	}
	return s, nil
}

func feed(from io.Reader) (*os.File, error) {
	out, in, err := os.Pipe()
	if err == nil {
		go func() {
			defer in.Close()
			_, _ = io.Copy(in, from) // a command need not read all its input
		}()
	}
	return out, err
}

func (s *streams) drain(to io.Writer) (*os.File, error) {
	out, in, err := os.Pipe()
	if err == nil {
		s.copies.Go(func() error {
			defer out.Close()
			_, err := io.Copy(to, out)
			return err
		})
	}
	return in, err
}

// finish waits until the output of a command that has ended is copied.
func (s *streams) finish() error {
	closeAll(s.opened)
	return s.copies.Wait()
}
