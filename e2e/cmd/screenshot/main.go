// Screenshot takes the picture in docs/cli.md, from a running `tarry dev --sample`.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/chromedp/chromedp"
)

func main() {
	url := flag.String("url", "http://127.0.0.1:8642/", "the console's address")
	wait := flag.Duration("wait", 2*time.Minute, "how long the charts have to fill")
	out := flag.String("out", "../docs/console.png", "the file to write")
	flag.Parse()
	if err := run(*url, *wait, *out); err != nil {
		fmt.Fprintln(os.Stderr, "screenshot:", err)
		os.Exit(1)
	}
}

func run(url string, wait time.Duration, out string) error {
	ctx, cancel := chromedp.NewContext(context.Background(),
		chromedp.WithAllocatorOptions(chromedp.DisableGPU, chromedp.Flag("disable-component-update", true)))
	defer cancel()
	if err := chromedp.Do(ctx, chromedp.EmulateViewport(1360, 822), chromedp.Navigate(url), chromedp.Sleep(wait)); err != nil {
		return err
	}
	picture, err := chromedp.Run(ctx, chromedp.CaptureScreenshot())
	if err != nil {
		return err
	}
	return os.WriteFile(out, picture, 0o644)
}
